methods:
  sgd: [optimizer=sgd]
  adam: [optimizer=adam]
workloads:
  bowl: [dataset=quadratic, train.steps=10]
seeds: 2
budget: 2
