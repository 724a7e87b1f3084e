import jax
import numpy as np
import pytest
from PIL import Image
from support import SMALL, assert_identical, flat, trial_of

import learnlab
from learnlab.data import records
from learnlab.data.files import image_folder
from learnlab.engine.profile import profile
from learnlab.errors import Refusal


def picture(number, varied=False):
    """Its class is its brightest channel."""
    pixels = np.random.default_rng(number).integers(0, 120, (8 + varied * (number % 5), 8, 3), np.uint8)
    pixels[..., number % 3] += 100
    return pixels


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for number in range(150):
        (root / "rgb"[number % 3]).mkdir(exist_ok=True)
        Image.fromarray(picture(number)).save(root / "rgb"[number % 3] / f"{number}.png")
    return f"dataset=image_folder dataset.path={root}"


def assert_same_training(streamed, resident):
    np.testing.assert_allclose(flat(streamed.params), flat(resident.params), atol=1e-6)
    assert list(streamed.metrics) == list(resident.metrics)
    np.testing.assert_allclose(
        *(run.metrics.drop(columns="seconds") for run in (streamed, resident)), rtol=1e-4
    )
    assert streamed.results == pytest.approx(resident.results, rel=1e-4)


@pytest.mark.long
def test_streaming_changes_no_result_and_resumes_exactly(train, images):
    model = "model=resnet model.channels=[4] model.blocks=1 regularizer=[l2,mixup] optimizer=momentum"
    line = f"{images} {model} train.batch_size=16 train.eval_every=5"
    whole = train(f"{line} train.stream=true train.steps=20")
    assert_same_training(whole, train(f"{line} train.steps=20"))
    stopped = train(f"{line} train.stream=true train.steps=8")  # in the middle of an epoch
    assert_identical(learnlab.resume(stopped.path, steps=20, quiet=True), whole)
    evaluation = learnlab.evaluate(whole, quiet=True)
    assert evaluation.summary["accuracy"] == pytest.approx(whole.results["test_accuracy"])


def test_trials_side_by_side_each_get_their_own_batches(train):
    line = f"-m {SMALL} train.steps=10 train.width=3 seed=0,1,0 optimizer.c=1"
    for pair in zip(train(f"{line} train.stream=true"), train(line), strict=True):
        assert_same_training(*pair)


def test_a_methods_own_padded_batches_stream_too(train):
    line = "optimizer=saga optimizer.lr=0.05 model.hidden=[8] dataset.limit=50 train.batch_size=16"
    line += " train.steps=12"
    assert_same_training(train(f"{line} train.stream=true"), train(line))


def test_neither_the_host_nor_the_device_holds_the_images(images, monkeypatch):
    read, counts = image_folder.read_images, []
    monkeypatch.setattr(
        image_folder, "read_images", lambda files, *how: counts.append(len(files)) or read(files, *how)
    )
    monkeypatch.setattr(records, "SAMPLE_BYTES", 10 * picture(0).size)
    line = f"{images} train.batch_size=16 dataset.max_gb=1e-5"
    trial = trial_of(f"{line} train.stream=true")
    assert sum(counts) == 10
    assert max(array.nbytes for array in trial.arrays()) == 10 * picture(0).size
    with pytest.raises(Refusal, match=r"train\.stream=true"):
        trial_of(line)


def test_tfds_records_of_varied_sizes(train, tmp_path, tfds):
    pytest.importorskip("array_record", reason="TFDS installs it on Linux only")

    class Swatches(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=3)}
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("image", "label"),
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for number in range(90):
                Image.fromarray(picture(number, varied=True)).save(path := tmp_path / f"{number}.png")
                yield number, {"image": str(path), "label": number % 3}

    builder = Swatches(data_dir=tmp_path / "tfds", file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    line = f"dataset=tfds dataset.name=swatches dataset.path={tmp_path}/tfds model=linear train.batch_size=8"
    with pytest.raises(Refusal, match=r"dataset\.size=N"):
        train(line)
    streamed = train(f"{line} dataset.size=6 train.stream=true")
    assert_same_training(streamed, train(f"{line} dataset.size=6"))
    assert streamed.results["test_accuracy"] == 1


@pytest.mark.long
def test_the_imagenet_preset(train, images):
    line = f"experiment=imagenet_resnet {images} dataset.size=32 train.batch_size=16 schedule.warmup=2"
    parameters = sum(leaf.size for leaf in jax.tree.leaves(profile(trial_of(line).signature).state)) // 2
    assert parameters == 25_557_032 - 2049 * (1000 - 3)  # ResNet-50's, with three classes
    run = train(f"{line} model.channels=[4,8] model.blocks=[1,1] train.epochs=4")
    assert run.results["test_accuracy"] > 0.9


@pytest.mark.parametrize(
    "line",
    [
        "dataset=quadratic",
        "train.batch_size=full",
        "train.batch_size=100000",
        "model=kernel_ridge",
        "optimizer=svrg optimizer.lr=0.1",
        "optimizer=geco model=polynomial dataset.positive=1",
        "optimizer=sdca optimizer.lr=0.01 regularizer=l2 optimizer.log_variance=true",
        "model=linear regularizer=l2 train.optimum=true",
    ],
)
def test_what_needs_a_whole_split_is_refused(train, tmp_path, line):
    with pytest.raises(Refusal, match=r"train\.stream"):
        train(f"{line} train.stream=true")
    assert not any(tmp_path.iterdir())
