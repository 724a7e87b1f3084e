# The default MLP on MNIST.
overrides: [dataset=mnist, model=mlp]
metric: accuracy
target: null
