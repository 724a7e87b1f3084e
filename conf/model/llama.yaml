# A language model in Llama's form: RoPE, RMSNorm, SwiGLU, QK-norm, grouped-query attention and an untied head.
_target_: learnlab.models.llama.Llama
layers: 4
heads: 4
width: 128
kv_heads: auto  # key and value heads, for grouped-query attention; auto is as many as heads
mlp_width: auto  # auto is about 8/3 of the width for swiglu, and else 4 times
activation: swiglu
qk_norm: true  # whether each head's queries and keys are RMS-normalized, with no gain
tied_head: false  # weight tying: whether the head is the embedding
bias: false  # whether linear layers have biases
embedding_norm: false  # whether an RMSNorm follows the embedding
norm_eps: 1.0e-5
rope_base: 10000
rope_fraction: 1.0  # the share of a head's features that RoPE rotates
rope_scaling: null  # Llama 3's [factor, low_freq_factor, high_freq_factor, original context]
attention_scale: auto  # multiplies attention's logits; auto is 1/sqrt(head width)
logit_cap: null  # c in the soft cap z / sqrt(1 + (z/c)^2)
init: normal  # standard deviation 0.02, as in GPT-2; or zero_outputs, with 1/sqrt(3 fan-in), unit embeddings, and zeros in the head and the blocks' outputs
dropout: 0.0
remat: false  # activation checkpointing: whether the backward pass recomputes each block's activations, to save memory
scan: auto  # whether one block is compiled for all layers; auto does under FSDP, and above 24 layers, or 8 on a CPU
pretrained: null  # Llama weights, by hub name or folder, which also set the architecture's keys
check: [dataset=tiny_shakespeare, dataset.context=16, dataset.validation=0.001, dataset.test=0.001, model.layers=1, model.width=16, model.heads=2]
