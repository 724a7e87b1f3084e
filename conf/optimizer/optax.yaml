# Any optimizer of optax or optax.contrib, by optimizer.name.
_target_: learnlab.optimizers.first_order.by_name.ByName
name: ???
lr: 0.001
args: {}  # its other arguments, as in +optimizer.args.b1=0.95
check: [optimizer.name=lion]
search:
  lr: {low: 1.0e-5, high: 1.0}
