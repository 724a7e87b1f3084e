# A transformer in GPT-2's form: causal on text, and on patches for images.
_target_: learnlab.models.transformer.Transformer
layers: 4
heads: 4
width: 128
dropout: 0.0
patch: auto  # an image patch's side in pixels; auto is a quarter of the image's, and at most 16
pretrained: null  # GPT-2 weights, by hub name or folder, which also set layers, heads and width
check: [model.layers=1, model.width=16, model.heads=2]
