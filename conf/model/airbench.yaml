# A convolutional network for small images, with a whitening first layer, that trains in a few epochs.
_target_: learnlab.models.airbench.Airbench
channels: [64, 256, 256]  # one stage each
average_flips: false  # test-time augmentation: whether evaluation averages the logits of an image and its mirror image
