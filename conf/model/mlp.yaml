# A fully connected network.
_target_: learnlab.models.mlp.Mlp
hidden: [256, 256]
activation: relu  # relu, sigmoid, tanh, clamped_relu or square
init_scale: 1.0  # weights start at init_scale * N(0, 1/fan_in)
linear_start: auto  # adds a linear term that starts fitted; auto does on dataset=csv under the default optimizer and loss, with no regularizer
