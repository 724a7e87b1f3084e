# A small CNN on the embedded digits.
overrides: [dataset=digits, model=cnn, 'model.channels=[16,32]', 'model.hidden=[64]', train.epochs=15]
metric: accuracy
target: null
