# A residual network with batch norm; by default ResNet-20.
_target_: learnlab.models.resnet.ResNet
channels: [16, 32, 64]  # one stage each
blocks: 3  # in each stage
