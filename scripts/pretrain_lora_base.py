"""Train the transformer that `workload=lora` fine-tunes, and write its weights beside that file."""

import tempfile

import numpy as np

import learnlab
from learnlab._system.files import CONF

PRETRAINING = "workload.rank=0 workload.text=english_novels train.batch_size=64 train.steps=8000"
OPTIMIZER = "optimizer=adamw optimizer.lr=0.01 schedule=cosine schedule.warmup=200"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        words = [f"workload={CONF}/workload/lora.py", *PRETRAINING.split(), *OPTIMIZER.split()]
        arrays = learnlab.train([*words, f"hydra.run.dir={folder}"]).checkpoint.model
    weights = {
        name.removeprefix("params/").replace("/", "."): own.astype("float16") for name, own in arrays.items()
    }
    np.savez_compressed(CONF / "workload/lora_base.npz", **weights)
