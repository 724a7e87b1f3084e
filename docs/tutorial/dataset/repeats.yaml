# How often has each token of a sequence come before?
_target_: repeats.Repeats
rows: 4000
length: 10
check: [model=tagger]
validation: 0.1
test: 0.2
limit: null
