# Any optimizer of optax or optax.contrib, by optimizer.name.
_target_: learnlab.optimizers.first_order.by_name.ByName
name: ???
lr: auto  # the method's usual one
args: {}  # its other arguments, as in +optimizer.args.b1=0.95
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
check: [optimizer.name=adam]
search:
  lr: {low: 1.0e-5, high: 1.0}
