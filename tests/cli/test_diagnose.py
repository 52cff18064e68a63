import json

import keras
import numpy as np
import pytest
from keras import layers
from sklearn.datasets import load_wine


@pytest.fixture
def wine(tmp_path):
    """With a column of names, a constant one and a target in words."""
    frame = load_wine(as_frame=True).frame
    frame["target"] = np.array(["barolo", "grignolino", "barbera"])[frame["target"]]
    frame.insert(0, "bottle", [f"bottle {n}" for n in frame.index])
    frame["litres"] = 0.75
    frame.to_csv(tmp_path / "wine.csv", index=False)
    return tmp_path / "wine.csv"


@pytest.fixture
def saved(tmp_path):
    def save(*body, shape=(14,), loss="categorical_crossentropy", name="model.keras"):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input(shape), *body, layers.Dense(3, "softmax")])
        if loss:
            model.compile("sgd", loss)
        model.save(tmp_path / name)
        return tmp_path / name

    return save


def test_a_fault_is_shown_with_its_line_and_its_layers(cli, saved, wine):
    model = saved(layers.Dense(16, "relu", name="hidden"))
    run = cli("diagnose", model, wine, "--target", "target", "--drop", "bottle")
    assert run.status == 1
    assert (
        "inputs are not scaled" in run.stdout and "X - X.mean(0)" in run.stdout and "Confirmed" in run.stdout
    )
    assert "hidden" in run.stdout.partition("Gradient size")[2]


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_sound_convolutional_model_is_healthy(cli, saved, wine, name, caplog):
    model = saved(layers.Conv1D(8, 3, activation="relu"), layers.Flatten(), shape=(14, 1), name=name)
    caplog.clear()
    run = cli("diagnose", model, wine, "--target", "target", "--drop", "bottle", "--standardize")
    assert run.status == 0 and run.stdout.startswith("Healthy")
    assert caplog.messages == []


def test_json_with_a_gap_in_the_table_and_a_validation_split(cli, saved, wine):
    wine.write_text(wine.read_text().replace("14.23", "about 14"))
    model = saved(loss="sparse_categorical_crossentropy")
    flags = "--drop", "bottle", "--standardize", "--validation-split", 0.3, "--json"
    run = cli("diagnose", model, wine, "--target", "target", *flags)
    result = json.loads(run.stdout)
    assert run.status == 1 and result["healthy"] is False and result["loss"] == "nan"
    assert [cause["name"] for cause in result["causes"]] == ["missing inputs", "sorted rows"]
    assert "['about 14' (line 2)] were read as missing" in run.stderr


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        ({}, [], "--drop bottle"),
        ({"shape": (5,)}, ["--drop", "bottle"], "14 columns"),
        ({"loss": None}, [], "compile"),
        ({}, ["--drop", "cork"], "cork"),
        ({}, ["--drop", "bottle", "--epochs", 0], "--epochs must"),
    ],
)
def test_bad_input(cli, saved, wine, options, flags, message):
    run = cli("diagnose", saved(**options), wine, "--target", "target", *flags)
    assert run.status == 2 and message in run.stderr


def test_a_file_that_is_no_model(cli, wine, tmp_path):
    for model, message in ((wine, "not a .keras"), (tmp_path / "absent.keras", "no model file")):
        run = cli("diagnose", model, wine, "--target", "target")
        assert run.status == 2 and message in run.stderr
