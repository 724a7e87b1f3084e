methods:
  Heavy ball: [optimizer=momentum]
  Nesterov: [optimizer=momentum, optimizer.nesterov=true]
workloads:
  digits: [model=linear, train.epochs=3]
  bowl: {overrides: [dataset=quadratic, train.steps=100], metric: gap, target: 0.01}
