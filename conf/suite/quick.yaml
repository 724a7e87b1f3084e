# Five small workloads, and twelve baselines whose results are stored. Ranks an optimizer in minutes on a CPU.
workloads: [quick_convex, quick_mlp, quick_cnn, quick_regression, quick_transformer]
budget: 24
methods:
  sgd: [optimizer=sgd]
  momentum: [optimizer=momentum]
  acc_sgd: [optimizer=acc_sgd]
  acc_sgd_strong: [optimizer=acc_sgd_strong]
  acc_adam: [optimizer=acc_adam]
  acc_muon: [optimizer=acc_muon]
  svrg: [optimizer=svrg]
  adamw: [optimizer=adamw]
  schedule_free: [optimizer=schedule_free]
  muon: [optimizer=muon]
  normuon: [optimizer=normuon]
  soap: [optimizer=soap]
