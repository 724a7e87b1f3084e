# Least squares of condition number 300, in minibatches.
overrides: [dataset=least_squares, train.batch_size=32, train.epochs=10, train.precision=float64]
metric: gap
target: null
