# A residual network with batch norm; by default ResNet-20.
_target_: learnlab.models.resnet.ResNet
channels: [16, 32, 64]  # one stage each
blocks: 3  # in each stage, or a list with one number a stage
bottleneck: false  # whether a block is 1x1, 3x3, 1x1, and ends four times as wide
downsample: false  # for large images: a 7x7 stem and max pooling, which quarter each side
