# Text that a language model writes.
_target_: learnlab.analysis.sample.Sample
prompt: ''  # the text to continue
tokens: 300  # to add to it
samples: 1
temperature: 0.8  # 0 always takes the likeliest token
top_k: null  # draw among this many of the likeliest tokens
seed: 0
