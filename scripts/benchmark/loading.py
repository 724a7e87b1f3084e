"""The seconds in which a table loads, and what ten times its rows or its columns cost."""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from learnlab.data.files.tabular import Csv


def seconds(rows: int, columns: int, suffix: str = "csv") -> float:
    """The least of three loads."""
    values = np.random.RandomState(0).normal(size=(rows, columns)).round(4)
    frame, times = pd.DataFrame(values).add_prefix("x").assign(label=np.resize(["a", "b"], rows)), []
    with tempfile.TemporaryDirectory() as folder:
        getattr(frame, f"to_{suffix}")(path := Path(folder, f"table.{suffix}"), index=False)
        for _ in range(3):
            began = time.perf_counter()
            Csv(path=str(path), missing="fill").load()
            times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    logging.disable()
    print("| from | to | seconds | ratio |\n" + "|---" * 4 + "|")
    for shapes in (
        ((30, 5_000), (30, 50_000)),
        ((30, 5_000), (300, 5_000)),
        ((100_000, 10), (1_000_000, 10)),
    ):
        small, large = (seconds(*shape) for shape in shapes)
        sizes = " | ".join(f"{rows:,} by {columns:,}" for rows, columns in shapes)
        print(f"| {sizes} | {small:.2f} to {large:.2f} | {large / small:.1f} |", flush=True)
    print(f"Parquet, 1,000,000 by 10: {seconds(1_000_000, 10, 'parquet'):.2f} s")


if __name__ == "__main__":
    main()
