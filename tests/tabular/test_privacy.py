"""What a model file, a pickle and a report may hold of the training cells."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest

import keras_dnn
from keras_dnn import DataWarning, InputError

QUICK = {"hidden_layer_sizes": (4,), "members": 1, "epochs": 3, "engine": "numpy", "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    """Build a table in which each cell that holds "secret" occurs in only one row or two."""
    random = np.random.default_rng(0)
    x = random.normal(size=900)
    shop = random.integers(100, size=900)
    frame = pd.DataFrame({"x": x.round(3).astype(str), "comment": "none", "shop": [f"s{k}" for k in shop]})
    frame["note"] = [" ".join(random.choice(["fine", "late", "cold", "good", "slow"], 6)) for _ in x]
    frame.loc[:4, "x"] = [f"secret{letter}" for letter in "abcde"]
    frame.loc[10:17, "comment"] = [f"Secretö{k // 2}" for k in range(8)]
    frame.loc[20:23, "shop"] = [f"secretshop{k // 2}" for k in range(4)]
    frame.loc[30:31, "note"] = "very good secretword"
    return frame.assign(y=x + 3 * random.normal(size=100)[shop] + (frame.comment != "none"))


def test_rare_cells_are_in_neither_the_file_nor_the_report(table, tmp_path):
    result = keras_dnn.train(table, target="y", split="random", **QUICK)
    result.estimator.save(tmp_path / "m.keras")
    assert result.estimator.model_.encoder.target_encodings
    assert result.estimator.model_.encoder.texts
    assert b"secret" not in (tmp_path / "m.keras").read_bytes().lower()
    assert any("secreta" in notice for notice in result.notices)
    for shown in (result, keras_dnn.evaluate(tmp_path / "m.keras", table)):
        assert "secret" not in keras_dnn.report_page(shown).lower()


def test_unparsable_cells_from_training_are_recognised_without_being_stored(table, tmp_path):
    keras_dnn.train(table[["x", "y"]], target="y", **QUICK).estimator.save(tmp_path / "m.keras")
    assert len(next(keras_dnn.predict(tmp_path / "m.keras", table))) == 900
    with pytest.raises(InputError, match="'oops' is not a finite number"):
        next(keras_dnn.predict(tmp_path / "m.keras", pd.DataFrame({"x": ["oops"]})))


def test_rare_levels_can_be_asked_for(table):
    model = keras_dnn.train(table[["comment", "y"]], target="y", min_frequency=1, **QUICK).estimator
    assert "comment = secretö0" in model.model_.feature_names


def test_saving_names_the_subjects_codes_or_leaves_them_out(cli, tmp_path):
    offsets = np.repeat(np.random.default_rng(0).normal(size=40), 5)
    frame = pd.DataFrame(
        {"who": [f"Patient{k // 5}" for k in range(200)], "x": np.arange(200) % 5, "y": offsets}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    command = ["train", tmp_path / "t.csv", "--target", "y", "--group", "who", "--out", tmp_path / "m.keras"]
    command += ["--engine", "numpy", "--members", 1, "--epochs", 1]
    assert "the 40 codes in 'who'" in cli(*command).stderr
    with pytest.warns(DataWarning, match="subject_offsets=False"):
        keras_dnn.load(tmp_path / "m.keras").save(tmp_path / "again.keras")
    assert "codes" not in cli(*command, "--no-subject-offsets").stderr
    assert b"patient" not in (tmp_path / "m.keras").read_bytes().lower()


@pytest.mark.filterwarnings("ignore::keras_dnn.DataWarning")
@pytest.mark.parametrize("name", ["x", "class_name", "config"])
def test_a_pickle_names_only_the_public_class(table, name):
    X = table.drop(columns="y").rename(columns={"x": name})
    model = keras_dnn.DNNRegressor(**QUICK).fit(X, table.y)
    content = pickle.dumps(model)
    strings = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    assert {text for text in strings if text.startswith(("keras_dnn", "scratch_ref"))} == {"keras_dnn"}
    again = pickle.loads(content)
    np.testing.assert_array_equal(again.predict_interval(X), model.predict_interval(X))
    assert again.get_params() == model.get_params()
