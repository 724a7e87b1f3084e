"""From a user's files to a trained model, and back to the user's labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from PIL import Image

import learnlab
from learnlab._system.files import CONF
from learnlab.cli import predict

LINEAR = "model=linear optimizer=adam optimizer.lr=0.1 train.epochs=60 train.eval_every=60"


def predicted(run, source, **keys):
    config = OmegaConf.to_container(OmegaConf.load(CONF / "predict.yaml"))
    del config["defaults"]
    predict.task(OmegaConf.create(config | {"run": str(run.path), "input": source, "output": "p.csv"} | keys))
    return pd.read_csv("p.csv", keep_default_na=False)


def test_a_table_is_predicted_for_and_resumed_from_elsewhere(train, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"größe": rng.normal(size=60), "côté": rng.choice(["l", "r", "m"], 60), "é": 1})
    table["Région"] = table["côté"].map({"l": "NA", "r": "Süd", "m": "Nord, 1"})
    table.to_csv("données.csv", index=False, sep=";", decimal=",")
    keys = "dataset.target=région dataset.ignore=[é] dataset.no_label=[]"
    run = train(f"dataset=csv dataset.path=données.csv {keys} {LINEAR}")
    new = table[["côté", "größe"]]
    new.to_csv("new.csv", index=False, encoding="cp1252")
    assert predicted(run, "new.csv", encoding="cp1252").to_dict("list") == {"prediction": [*table["Région"]]}
    assert run.predict(new).tolist() == run.predict("données.csv").tolist() == table["Région"].tolist()

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert learnlab.resume(run.path, epochs=61, quiet=True).record["step"] == 61
    table.replace("Süd", "Sud").to_csv("../données.csv", index=False, sep=";", decimal=",")
    with pytest.raises(learnlab.Refusal, match="other data"):
        learnlab.resume(run.path, epochs=62, quiet=True)


def test_messages(train, write):
    write("ham\tsee you at home\nspam\twin cash now\n" * 10, "sms")
    run = train(f"dataset=text dataset.path=sms {LINEAR}")
    assert run.predict(["Cash!", "home soon"]).tolist() == ["spam", "ham"]
    assert predicted(run, write("see you, Ann\nwin\n", "new.txt"))["prediction"].tolist() == ["ham", "spam"]


def test_images(train):
    for name, shade in (("dark", 20), ("light", 200)):
        Path("shades", name).mkdir(parents=True)
        for i in range(5):
            Image.new("RGB", (4, 4), (shade + i,) * 3).save(f"shades/{name}/{i}.png")
    run = train(f"dataset=image_folder dataset.path=shades {LINEAR}")
    table = predicted(run, "shades")
    assert table["file"].tolist() == [f"{name}/{i}.png" for name in ("dark", "light") for i in range(5)]
    assert table["prediction"].tolist() == ["dark"] * 5 + ["light"] * 5
    Image.new("L", (9, 7), 220).save("one.jpg")
    assert predicted(run, "one.jpg").to_numpy().tolist() == [["one.jpg", "light"]]


def test_values_come_back_in_the_users_units(train, write):
    write("".join(f"{2e5 * x + 3e5} 2:{x}\n" for x in np.linspace(-1, 1, 30)), "line")
    run = train(f"dataset=libsvm dataset.path=line dataset.scale_target=true {LINEAR} train.epochs=300")
    found = predicted(run, write("2:0.5\n2:-1\n", "new"))["prediction"]
    np.testing.assert_allclose(found, [4e5, 1e5], rtol=0.01)
