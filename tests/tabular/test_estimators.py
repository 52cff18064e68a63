import doctest
import inspect
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info

import keras_dnn
from keras_dnn import DNNClassifier, DNNRegressor
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.training import Training
from keras_dnn.tabular.tuning import Tuning

SMALL = {"hidden_layer_sizes": (8,), "members": 2, "epochs": 15, "engine": "numpy", "random_state": 0}


@pytest.fixture(scope="module")
def diabetes():
    frame = pd.read_csv(Path(__file__).parents[2] / "data" / "diabetes.csv")
    return frame.drop(columns="Outcome"), frame["Outcome"]


def noise(rows=300, columns=3):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize("kind", [DNNClassifier, DNNRegressor])
@pytest.mark.parametrize("engine", ["numpy", "keras"])
def test_scikit_learns_own_checks(kind, engine):
    estimator = kind((8,), members=1, bins=0, epochs=25, batch_size=32, dropout=0, engine=engine)
    repeats = {
        f"check_sample_weight_equivalence_on_{form}_data": "repeating rows changes the batches"
        for form in ("dense", "sparse")
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, expected_failed_checks=repeats, on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_both_engines_predict_the_same_on_the_diabetes_table(diabetes):
    X, y = diabetes
    ours, theirs = (
        DNNClassifier(members=6, epochs=3, dtype="float64", engine=engine, random_state=0).fit(X, y)
        for engine in ("numpy", "keras")
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=0, atol=1e-10)


def test_the_default_model_ranks_unseen_patients_well(diabetes):
    X, X_test, y, y_test = train_test_split(*diabetes, test_size=0.5, stratify=diabetes[1], random_state=0)
    model = DNNClassifier(engine="numpy", random_state=0).fit(X, y)
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) > 0.93


@pytest.mark.parametrize(
    ("load", "kind", "loss", "most"),
    [
        (datasets.load_wine, DNNClassifier, "neg_log_loss", 0.22),
        (datasets.load_breast_cancer, DNNClassifier, "neg_log_loss", 0.11),
        (datasets.load_digits, DNNClassifier, "neg_log_loss", 0.2),
        (datasets.load_diabetes, DNNRegressor, "neg_root_mean_squared_error", 58),
    ],
)
def test_the_default_model_reaches_a_floor_that_one_unregularised_network_misses(load, kind, loss, most):
    X, y = load(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, train_size=min(len(y) // 2, 300), random_state=0)

    def held_out_loss(**parameters):
        model = kind(engine="numpy", n_jobs=1, random_state=0, **parameters).fit(X, y)
        return -get_scorer(loss)(model, X_test, y_test)

    assert held_out_loss() < most
    assert held_out_loss(members=1, early_stopping=False, dropout=0, weight_decay=0) > most


@pytest.mark.parametrize("kind", [DNNClassifier, DNNRegressor])
def test_help_describes_every_parameter_and_fitted_attribute(kind):
    model = kind(**SMALL).fit(pd.DataFrame(noise(), columns=list("abc")), noise()[:, 0] > 0)
    fitted = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    entries = re.findall(r"^(\w[\w, ]*) : ", kind.__doc__, re.MULTILINE)
    assert {*model.get_params(), *fitted} <= set(", ".join(entries).split(", "))


@pytest.mark.filterwarnings("ignore::keras_dnn.DataWarning")
@pytest.mark.parametrize(
    "documented",
    [
        DNNClassifier,
        DNNClassifier.fit,
        DNNClassifier.predict,
        DNNClassifier.predict_proba,
        DNNClassifier.reasons,
        DNNClassifier.encode,
        DNNClassifier.save,
        DNNRegressor,
        DNNRegressor.predict_interval,
        keras_dnn.train,
        keras_dnn.tune,
        keras_dnn.evaluate,
        keras_dnn.predict,
        keras_dnn.load,
        keras_dnn.adopt,
        keras_dnn.cluster,
        Training,
        Tuning,
    ],
    ids=lambda documented: documented.__qualname__,
)
def test_the_example_in_the_docstring_runs(documented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), {}, "example", None, 0)
    result = doctest.DocTestRunner(verbose=False).run(example)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("engine", ["numpy", "keras"])
def test_one_seed_gives_one_model_whatever_the_number_of_jobs(engine):
    X = noise()
    model = DNNRegressor(**SMALL | {"members": 6, "activation": "tanh", "dropout": 0.1, "engine": engine})
    one, two = (clone(model).set_params(n_jobs=n).fit(X, X[:, 0]).predict(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert not np.array_equal(one, model.set_params(random_state=1).fit(X, X[:, 0]).predict(X))


def test_text_dates_and_missing_values_in_a_frame_are_learnt_from():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 800), "D")
    frame = pd.DataFrame(
        {"day": days, "shop": random.choice(["a", "b", None], 800), "size": random.random(800)}
    )
    frame.loc[::4, "size"] = np.nan
    y = 1.0 * (days.day_of_week >= 5) + (frame["shop"] == "a") + frame["size"].isna()
    model = DNNRegressor(**SMALL | {"epochs": 40}).fit(frame[:600], y[:600])
    assert model.score(frame[600:], y[600:]) > 0.9


def test_it_works_in_a_pipeline_in_a_parallel_search_and_survives_pickling():
    X = noise()
    y = X[:, 0] * X[:, 1] > 0
    pipeline = make_pipeline(StandardScaler(), DNNClassifier(**SMALL | {"epochs": 40, "bins": 0}))
    search = GridSearchCV(pipeline, {"dnnclassifier__hidden_layer_sizes": [(), (16,)]}, cv=2, n_jobs=2).fit(
        X, y
    )
    assert search.best_params_ == {"dnnclassifier__hidden_layer_sizes": (16,)}
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


def test_weights_move_the_probability_to_the_weighted_share():
    X, y = np.ones((400, 1)), np.array(["0", "1"] * 200)
    settings = SMALL | {"epochs": 60}
    by_class = DNNClassifier(**settings, class_weight={"1": 3}).fit(X, y)
    by_row = DNNClassifier(**settings).fit(X, y, sample_weight=np.where(y == "1", 3000, 1000))
    assert by_class.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X))


def test_rows_without_weight_have_no_say():
    X = noise()
    weighted = DNNRegressor(**SMALL).fit(X, X[:, 0], sample_weight=np.arange(300) < 200)
    np.testing.assert_allclose(weighted.predict(X), DNNRegressor(**SMALL).fit(X[:200], X[:200, 0]).predict(X))


def test_a_value_that_is_set_applies_to_every_member():
    X = noise()
    settings = {"members": 4, "activation": "elu", "dropout": 0.25, "bins": 5, "early_stopping": False}
    model = DNNRegressor(**SMALL | settings).fit(X, X[:, 0])
    for member, history in zip(model.model_.members, model.histories_, strict=True):
        assert (member.arch.layer_sizes[1:], member.arch.activations) == ((8, 1), ("elu",))
        assert member.arch.dropout == 0.25 and member.parameters["W1"].all(axis=0).sum() == 3 + 3 * 5
        assert (len(history.loss), history.validation_loss) == (15, [])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_units_of_the_table_do_not_matter(scale):
    X = noise()
    plain = DNNRegressor(**SMALL, dtype="float64").fit(X, X[:, 0])
    scaled = DNNRegressor(**SMALL, dtype="float64").fit(scale * (X + 5), scale * (X[:, 0] + 5))
    np.testing.assert_allclose(scaled.predict(scale * (X + 5)) / scale - 5, plain.predict(X), atol=1e-6)


def test_an_unseen_level_or_a_new_blank_is_the_average_of_the_levels():
    frame = pd.DataFrame({"shop": ["a", "b", "b", "b"] * 20})
    model = DNNRegressor(**SMALL).fit(frame, frame["shop"] == "a")
    encoded = model.encode(pd.DataFrame({"shop": ["a", "new", None]}))
    np.testing.assert_array_equal(encoded, [[1, 0], [0.25, 0.75], [0.25, 0.75]])


def test_a_constant_column_has_no_effect_when_it_changes():
    X = noise()
    X[:, 2] = 7
    model = DNNRegressor(**SMALL).fit(X, X[:, 0])
    np.testing.assert_array_equal(model.predict(X), model.predict(X + np.array([0, 0, 1e6])))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"members": 0}, "members must be a whole number"),
        ({"members": 10**6}, "members must be at most"),
        ({"bins": -1}, "bins must be a whole number"),
        ({"engine": "torch"}, "engine must be one of keras, numpy"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "at most 100,000,000 parameters"),
        ({"class_weight": {"maybe": 2}}, "class_weight must name classes"),
        ({"optimizer": "sgd", "learning_rate": 1e9}, "diverged"),
    ],
)
def test_impossible_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        DNNClassifier(**SMALL | parameters).fit(noise(), noise()[:, 0] > 0)


def test_a_missing_target_is_refused():
    with pytest.raises(ValueError, match="missing"):
        DNNClassifier(**SMALL).fit(noise(3), ["a", None, "b"])


def test_the_estimators_parameters_are_the_configs():
    assert DNNClassifier().get_params() == Config().parameters


def test_classes_are_sorted_whichever_is_positive(tmp_path):
    X = pd.DataFrame(noise(), columns=list("abc"))
    y = pd.Series(np.where(X.a + X.b > 0, "lapsed", "not lapsed"))
    keras_dnn.train(X.assign(y=y), target="y", **SMALL).estimator.save(tmp_path / "m.keras")
    model = keras_dnn.load(tmp_path / "m.keras")
    assert (model.classes_.tolist(), model.positive_) == (["lapsed", "not lapsed"], "lapsed")
    assert get_scorer("roc_auc")(model, X, y) > 0.95
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table])
def test_any_frame_is_matched_by_name(convert):
    X = pd.DataFrame(noise(), columns=list("abc"))
    model = DNNRegressor(**SMALL).fit(convert(X), X.a)
    np.testing.assert_array_equal(model.predict(convert(X[["c", "a", "b"]])), model.predict(X))


def test_it_takes_the_sparse_matrix_of_a_one_hot_encoder():
    X = (noise() * 3).round()
    pipeline = make_pipeline(OneHotEncoder(), DNNClassifier(**SMALL))
    assert pipeline.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95


def test_an_interrupted_refit_leaves_the_earlier_model_whole():
    def interrupt(share):
        raise KeyboardInterrupt

    X = pd.DataFrame(noise(), columns=list("abc"))
    model = DNNRegressor(**SMALL, n_jobs=1).fit(X, X.a)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[["c"]].add_prefix("new"), X.c, on_progress=interrupt)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, list("abc"))
    np.testing.assert_array_equal(model.predict(X), before)


def test_tab_completion_builds_no_keras_model(monkeypatch):
    model = DNNClassifier(**SMALL).fit(noise(), noise()[:, 0] > 0)
    monkeypatch.setattr("keras_dnn.tabular.export.formats.keras_model", pytest.fail)
    assert "classes_" in dir(model) and model._repr_mimebundle_()


def test_fits_that_overlap_in_threads_leave_blas_as_it_was():
    X, before = noise(), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda epochs: DNNRegressor(**SMALL | {"epochs": epochs}).fit(X, X[:, 0]), (2, 9, 30)))
    after = threadpool_info()
    assert all(library in after for library in before)


def test_a_table_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10_000))
    with pytest.raises(keras_dnn.InputError, match="300 rows of 3 columns needs about"):
        DNNRegressor(**SMALL).fit(noise(), noise()[:, 0])
