# An accelerated outer loop over sdca, svrg, sag or saga, for ill-conditioned problems. It needs regularizer=l2.
_target_: learnlab.optimizers.finite_sum.catalyst.Catalyst
inner: sdca
lr: auto  # the inner method's; a network needs numbers for both
kappa: auto
sampling: shuffle  # or independent, which inner=sag needs
check: [regularizer=l2, regularizer.l2.weight=0.01, optimizer.lr=0.1, optimizer.kappa=0.1]
search:
  kappa: {low: 1.0e-7, high: 0.1}
