"""What ten times the trials, the steps or the rows cost a whole process, in time and in memory."""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from processes import LEARNLAB, timed

IMAGES = "dataset=image_folder dataset.size=64 dataset.channels=3 model.hidden=[32] train.epochs=1"
CASES = {
    "trials": (200, "-m dataset=quadratic seed=range({size})"),
    "steps": (20_000, "model.hidden=[32] train.steps={size} train.eval_every=1000"),
    "rows, resident": (8_000, IMAGES + " dataset.path={images}"),
    "rows, streamed": (8_000, IMAGES + " dataset.path={images} train.stream=true"),
}


def write_images(folder: Path, count: int) -> None:
    for label in range(10):
        content, pixels = io.BytesIO(), np.random.default_rng(label).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).resize((64, 64)).save(content, "JPEG")
        (folder / str(label)).mkdir(parents=True)
        for number in range(count // 10):
            (folder / str(label) / f"{number}.jpg").write_bytes(content.getvalue())


def main() -> None:
    print("| ten times the | from | seconds | ratio | peak GB |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as root:
        for number, (name, (least, line)) in enumerate(CASES.items()):
            costs = []
            for size in (least, 10 * least):
                images = Path(root, f"images-{size}")
                if "{images}" in line and not images.exists():
                    write_images(images, size)
                words = [word.format(size=size, images=images) for word in line.split()]
                costs.append(timed([*LEARNLAB, *words, f"hydra.run.dir={root}/{number}-{size}"]))
            small, large = costs
            print(
                f"| {name} | {least:,} | {small.seconds:.1f} to {large.seconds:.1f} "
                f"| {large.seconds / small.seconds:.1f} | {small.peak_gb:.2f} to {large.peak_gb:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
