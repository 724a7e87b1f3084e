"""A workload in PyTorch: a LoRA of SmolLM2-135M on Tiny Shakespeare. It needs transformers and peft."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import learnlab

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model(rank=8):
    base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    return get_peft_model(base, LoraConfig(r=rank, target_modules=["q_proj", "v_proj"]))


def data(context=64, held_out=32):
    splits = learnlab.arrays("tiny_shakespeare", tokenizer=BASE, context=context)
    return {
        split: ids[: None if split == "train" else held_out].astype("int64")
        for split, (ids, _) in splits.items()
    }


def loss(model, batch):
    return model(input_ids=batch, labels=batch).loss
