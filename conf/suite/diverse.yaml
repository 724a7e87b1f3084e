# Six small workloads that differ in kind, and six baselines whose results are stored.
workloads: [diffusion, pinn, vit, graph, recurrent, lora]
budget: 24
methods:
  momentum: [optimizer=momentum]
  acc_sgd: [optimizer=acc_sgd]
  adamw: [optimizer=adamw]
  schedule_free: [optimizer=schedule_free]
  muon: [optimizer=muon]
  soap: [optimizer=soap]
