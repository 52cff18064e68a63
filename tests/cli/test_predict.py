import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keras_dnn

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
MODEL = FIXTURES / "binary.keras"
PARCELS = pd.read_csv(FIXTURES / "parcels.csv", dtype=str)
EXPECTED = pd.read_csv(FIXTURES / "binary.csv")


@pytest.fixture
def predict(cli, tmp_path):
    def run(frame, *flags, model=MODEL):
        frame.to_csv(tmp_path / "new.csv", index=False, quoting=csv.QUOTE_ALL)
        return cli("predict", model, tmp_path / "new.csv", *flags)

    return run


def output(run, **options):
    assert run.status == 0, run.stderr
    return pd.read_csv(io.StringIO(run.stdout), **options)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_row_for_each_row(predict, task):
    run = predict(PARCELS, model=FIXTURES / f"{task}.keras")
    pd.testing.assert_frame_equal(output(run), pd.read_csv(FIXTURES / f"{task}.csv"), rtol=1e-10)
    assert not run.stderr


def test_columns_are_matched_by_name(predict):
    changed = PARCELS.iloc[:, ::-1].drop(columns=["late", "id"]).assign(extra="x")
    assert predict(changed).stdout == predict(PARCELS).stdout


def test_an_absent_column_is_named_with_its_near_match(predict):
    run = predict(PARCELS.rename(columns={"weight": "wieght"}))
    assert run.status == 2 and "'weight'" in run.stderr and "'wieght'" in run.stderr and not run.stdout


def test_many_batches_keep_their_order_and_add_up_their_counts(predict):
    many = pd.concat([PARCELS] * 600, ignore_index=True).assign(id=lambda t: t.index)
    many.loc[[0, 35_000], "price"] = None
    many.loc[[1, 2, 35_001], "carrier"] = ["rail", "Rail", "drone"]
    many.loc[3, "insured"] = None
    run = predict(many, "--keep", "id")
    assert output(run)["id"].tolist() == list(range(36_000)) and output(run).notna().all(axis=None)
    assert_allclose(output(run)["probability_1"][-60:], EXPECTED["probability_1"], rtol=1e-10)
    price, insured, carrier = run.stderr.splitlines()
    assert "'price' is blank in 2 rows" in price and "'insured' is blank in 1 row" in insured
    assert (
        "'carrier' has a level that was rare or unseen in training in 3 rows" in carrier
        and "'drone'" in carrier
    )


def test_a_row_alone_gets_its_answer_in_the_batch(cli, tmp_path):
    rows = [f"{k % 3 + 1};{k % 7},5;{k % 11 + k / 100}".replace(".", ",") for k in range(40)]
    (table := tmp_path / "t.csv").write_text("\n".join(["grade;size;y", *rows]))
    small = {"epochs": 2, "members": 1, "engine": "numpy", "hidden_layer_sizes": (4,)}
    fitted = keras_dnn.train(table, target="y", kinds={"grade": "categorical"}, **small).estimator
    in_batch = next(keras_dnn.predict(fitted, table))["prediction"][9]
    for row in ["1;2,5", "1.0;2,5", "1;2.5"]:
        table.write_text(f"grade;size\n{row}\n")
        assert next(keras_dnn.predict(fitted, table))["prediction"][0] == pytest.approx(in_batch, rel=1e-12)


@pytest.mark.parametrize("cell", ["inf", "heavy"])
def test_a_cell_that_is_no_number_is_refused_and_the_earlier_output_stays(predict, cell, tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")
    run = predict(PARCELS.assign(weight=lambda t: t.weight.mask(t.index == 5, cell)), "--out", out)
    assert run.status == 2 and "ine 7" in run.stderr and "'weight'" in run.stderr
    assert out.read_text() == "earlier"


def test_kept_cells_are_as_typed_unless_a_spreadsheet_would_run_them(predict, tmp_path):
    harmless = [
        "007",
        "1.50",
        " pad ",
        "NA",
        "",
        'a,"b"\nc',
        "-5",
        "+1.5e3",
        "-1,234.50",
        "-5%",
        "+",
        "-",
        "é",
    ]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", " =1", "\t=1", "-A1"]
    cells = harmless + formulas
    run = predict(PARCELS[: len(cells)].assign(**{"=note": cells}), "--keep", "=note")
    kept = output(run, dtype=str, keep_default_na=False)["'=note"].tolist()
    assert kept == harmless + [f"'{cell}" for cell in formulas]
    assert f"formula: {len(formulas) + 1}." in run.stderr
    assert next(keras_dnn.predict(MODEL, tmp_path / "new.csv", keep=["=note"]))["=note"].tolist() == cells


def test_the_threshold_is_the_stored_one_unless_another_is_given(predict):
    for flags, threshold in [((), 0.4), (("--threshold", "0.9"), 0.9)]:
        found = output(predict(PARCELS, *flags))
        assert (found["prediction"] == (found["probability_1"] >= threshold)).all()


def test_out_holds_what_standard_output_would(predict, tmp_path):
    assert not predict(PARCELS, "--out", tmp_path / "out.csv").stdout
    assert (tmp_path / "out.csv").read_text() == predict(PARCELS).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--out new.csv", "overwrite"), ("--out p.xlsx", "writes CSV"), ("--keep prediction", "of its own")],
)
def test_bad_flags(predict, flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = predict(PARCELS.assign(prediction=1), *flags.split())
    assert run.status == 2 and cause in run.stderr


def test_a_model_fitted_on_arrays_reads_a_file_without_a_header(cli, tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 3))
    fitted = keras_dnn.DNNRegressor((3,), epochs=1, members=1, engine="numpy").fit(X, X[:, :2])
    fitted.save(tmp_path / "m.keras")
    np.savetxt(tmp_path / "x.csv", X, delimiter=",")
    found = output(cli("predict", tmp_path / "m.keras", tmp_path / "x.csv"))
    assert_allclose(found[["prediction_1", "prediction_2"]], fitted.predict(X), rtol=1e-10)


def test_in_a_pipe_that_closes_early_and_without_the_slow_libraries(tmp_path):
    pd.concat([PARCELS] * 200).to_csv(tmp_path / "many.csv", index=False)
    script = (
        "import sys; sys.modules.update(sklearn=None, tensorflow=None); import keras_dnn.cli as c; c.main()"
    )
    with (tmp_path / "many.csv").open() as table:
        command = [sys.executable, "-c", script, "predict", MODEL, "-"]
        with subprocess.Popen(
            command, stdin=table, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            assert process.stdout.readline() == b"prediction,probability_0,probability_1\n"
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)
