# The default MLP on the embedded digits.
overrides: [dataset=digits, model=mlp]
metric: accuracy
target: null
