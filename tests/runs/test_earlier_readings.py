"""A config that an earlier release stored reads its files as that release did. The checksums are its own."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra.types import RunMode
from PIL import Image
from safetensors.numpy import save_file
from support import TINY_MODEL, write_tokenizer, write_words

from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import run_spec
from learnlab.data.dataset import Dataset
from learnlab.errors import Refusal
from learnlab.runs.migrations.configs import migrate_config
from learnlab.settings import build
from learnlab.training.jobs import make_jobs

CORPUS = f"dataset=corpus {TINY_MODEL} dataset.path="
CHECKSUMS = {
    f"{CORPUS}copies.jsonl": "49165560292e82f0",
    f"{CORPUS}raw.txt": "37ab0f50065d89ff",
    f"{CORPUS}copies.jsonl dataset.tokenizer=words": "2847d0bbfe5a6ea5",
    f"dataset=tokens dataset.vocabulary=9 {TINY_MODEL} dataset.path=ids": "e2de4fe6df01d971",
    "dataset=image_folder dataset.path=images": "bf33e18ba09c9d9a",
    "dataset=image_folder dataset.path=images train.stream=true train.batch_size=4": "39841fd560d93045",
}


def write_files():
    lines = write_words("a.txt").splitlines()[:50] * 2
    for name, key in {"copies.jsonl": "text", "raw.txt": "prompt"}.items():
        Path(name).write_text("".join(json.dumps({key: line.title()}) + "\n" for line in lines))
    for name in ("words", "ids", "images/0", "images/1"):
        Path(name).mkdir(parents=True)
    write_tokenizer("words/tokenizer.json", normalizer={"type": "Lowercase"})
    Path("words/tokenizer_config.json").write_text('{"eos_token": "!"}')
    ids = np.tril(np.random.RandomState(0).randint(1, 9, (40, 40)))
    np.save("ids/input_ids.npy", ids)
    np.save("ids/attention_mask.npy", np.sign(ids))
    for number in range(80):
        Image.fromarray(ids[number % 40, None].astype(np.uint8)).save(f"images/{number % 2}/{number}.pgm")


def request_of(line):
    arguments = parse_arguments(line.split())
    return run_spec(arguments.loader().load_configuration("train", arguments.overrides, RunMode.RUN))


def stored_job(request):
    return make_jobs([request._replace(config=migrate_config(request.config | {"format": 3}))])[0]


@pytest.mark.parametrize("line", CHECKSUMS, ids=range(len(CHECKSUMS)))
def test_the_data_is_as_it_was(line):
    write_files()
    job = stored_job(request_of(line))
    assert job.data_checksum[:16] == CHECKSUMS[line]
    assert job.data.text is None or job.data.text.bytes_per_token


def test_weights_that_are_now_refused_or_untied_load_as_they_did():
    write_files()
    shapes = {"embed_tokens": (260, 16), "lm_head": (260, 16), "norm": (16,), "score": (2, 16)}
    shapes |= {f"layers.0.{name}_layernorm": (16,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (16, 16) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (16, 16) for name in ("gate", "up", "down")}
    arrays = {f"{name}.weight": np.full(shape, len(name), np.int8) for name, shape in shapes.items()}
    save_file(arrays, "words/model.safetensors")
    request = request_of(f"{CORPUS}copies.jsonl model=llama model.mlp_width=16 model.tied_head=true")
    request.config["model"]["pretrained"] = "words"
    assert set(stored_job(request).trial.problem.start) == {"inputs", "blocks", "norm"}


def test_a_built_in_text_needs_no_earlier_setting():
    config = request_of("dataset=english_novels").config
    assert migrate_config(config | {"format": 3})["dataset"] == config["dataset"]


def write_tables():
    rows = np.arange(60)
    table = pd.DataFrame(
        {
            "no": rows,
            "day": pd.date_range("2020-01-01", periods=60, freq="9D"),
            "weight": [f"{row % 25} kg" for row in rows],
            "level": ["1.0" if row == 44 else "1abc"[row % 4] for row in rows],
            "note": [['a" ,b', "c"][row % 2] for row in rows],
            "label": [["yes", "no", "NA"][row % 3] for row in rows],
        }
    )
    table.to_csv("all.csv", index=False)
    table.to_parquet("all.parquet")
    Path("headers.csv").write_text("a,label\nFirst,Second\n" + "p,u\nq,v\nq,u\n" * 20)
    Path("names.csv").write_text("a,label\n" + "".join(f"r{row},{row / 7},{row % 2}\n" for row in rows))


TABLES = {
    (1, "all.csv"): "b01b5607f19b9761",
    (2, "all.csv"): "6f8d377e9a169633",
    (2, "all.parquet"): "dcf7b315db3d98ca",
    (2, "headers.csv"): "4e863d2c2978b444",
    (2, "names.csv"): "39f2988dfd37aeec",
}


@pytest.mark.parametrize(("rules", "path"), TABLES)
def test_a_table_is_read_by_its_own_rules(rules, path):
    write_tables()
    stored = {"dataset": {"_target_": "csv", "path": path, "rules": rules}, "format": 3}
    data = build(Dataset, migrate_config(stored)["dataset"], "dataset").load()
    assert data.checksum[:16] == TABLES[rules, path]


def test_json_that_a_stored_run_read_as_text_is_still_refused_for_a_new_one():
    write_files()
    request = request_of(f"{CORPUS}raw.txt")
    stored_job(request)  # which leaves its tokens in the cache
    with pytest.raises(Refusal, match="holds JSON Lines"):
        make_jobs([request])


def test_a_command_can_name_the_settings_of_a_stored_run():
    """So that a method can be added to a stored comparison."""
    write_files()
    stored = stored_job(request_of(f"{CORPUS}raw.txt"))
    request = request_of(f"{CORPUS}raw.txt dataset.find_copies=false ++dataset.earlier_rules=3")
    assert request.config == stored.spec.config
    assert make_jobs([request])[0].data_checksum == stored.data_checksum
