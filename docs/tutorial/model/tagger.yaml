# A GRU that answers at each position.
_target_: tagger.Tagger
width: 32
dropout: 0.1
check: [dataset=repeats]
