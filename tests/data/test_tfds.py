import numpy as np
import pytest

from learnlab.data.builtin import tfds as reader
from learnlab.errors import Refusal

pytest.importorskip("array_record", reason="TFDS installs it on Linux only")

LABELS = np.arange(90) % 3
POINTS = (np.eye(3)[LABELS] * 4 + np.random.default_rng(0).normal(size=(90, 3)) / 2).astype(np.float32)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, tfds):
    root = tmp_path_factory.mktemp("tfds")

    class Blobs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "point": tfds.features.Tensor(shape=(3,), dtype=np.float32),
                "note": tfds.features.Text(),
                "label": tfds.features.ClassLabel(num_classes=3),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("point", "label"),
            )

        def _split_generators(self, dl_manager):
            return {
                "train": self._generate_examples(range(70)),
                "test": self._generate_examples(range(70, 90)),
            }

        def _generate_examples(self, rows):
            return ((i, {"point": POINTS[i], "note": "", "label": LABELS[i]}) for i in rows)

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Blobs(data_dir=root, file_format="array_record").download_and_prepare(download_config=config)
    return f"dataset=tfds dataset.path={root} model=linear"


def test_trains_on_a_prepared_dataset(train, prepared):
    run = train(f"{prepared} dataset.name=blobs")
    assert run.record["problem"]["examples"] == {"train": 63, "val": 7, "test": 20}
    np.testing.assert_array_equal(run.predict(POINTS), LABELS)


def test_streamed_records_are_identified_by_their_content(prepared, monkeypatch):
    keys = dict.fromkeys(("input", "target", "test_split")) | {"name": "blobs", "train_split": "train"}
    dataset = reader.Prepared(path=prepared.split()[1].partition("=")[2], **keys)
    before, examples = dataset.load(stream=True).checksum, reader._examples

    def edited(*args, **options):
        return [own | {"point": np.asarray(own["point"])[::-1]} for own in examples(*args, **options)]

    monkeypatch.setattr(reader, "_examples", edited)
    assert dataset.load(stream=True).checksum != before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "dataset.name is missing"),
        ("dataset.name=other", "is not prepared in"),
        ("dataset.name=huggingface:blobs", "local data only"),
        ("dataset.name=blobs dataset.input=note", "no image or numeric array"),
        ("dataset.name=blobs dataset.target=lable", "Did you mean label"),
        ("dataset.name=blobs dataset.test_split=dev", "not a split"),
        ("dataset.name=blobs dataset.test=0.3", "test split of its own"),
    ],
)
def test_refusals(train, prepared, line, message):
    with pytest.raises(Refusal, match=message):
        train(f"{prepared} {line}")
