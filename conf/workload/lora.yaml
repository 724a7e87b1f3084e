# A LoRA fine-tune of a small transformer on Tiny Shakespeare, for 200 steps.
overrides:
  - workload=lora.py
  - train.batch_size=16
  - train.steps=200
  - train.eval_examples=256
target: 2.0
