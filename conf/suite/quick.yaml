# Five small workloads, and nine baselines whose results are stored. Ranks an optimizer in minutes on a CPU.
workloads: [quick_convex, quick_mlp, quick_cnn, quick_regression, quick_transformer]
methods:  # each has its option's ranges on all the workloads, but for the ends moved here, and the form in which it was stored
  sgd: [optimizer=sgd, optimizer.search.lr.low=0.03, optimizer.search.lr.high=10]
  momentum: [optimizer=momentum, optimizer.search.lr.high=3]
  acc_sgd: [optimizer=acc_sgd, optimizer.search.c.high=64, optimizer.warmup=null]
  acc_sgd_strong: [optimizer=acc_sgd_strong, optimizer.search.lr.high=3]
  svrg: [optimizer=svrg, optimizer.search.lr.low=0.03, optimizer.search.lr.high=10]
  adamw: [optimizer=adamw]
  schedule_free: [optimizer=schedule_free, optimizer.search.lr.low=0.0003, optimizer.search.lr.high=0.3]
  muon: [optimizer=muon, optimizer.variant=optax, optimizer.adam_b2=0.999, optimizer.adam_eps=1e-8]
  soap:
    [optimizer=soap, optimizer.convolutions=matrix, optimizer.max_size=2048, optimizer.search.lr.low=0.0003, optimizer.search.lr.high=0.3]
