"""The benchmark: both implementations and the baselines, cross-validated on the same folds."""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_dnn.tabular.estimators import DNNClassifier
from keras_dnn.teaching.data import diabetes_table
from keras_dnn.teaching.lessons.results import Dots, Lesson

FOLDS = 5
SMALL: dict[str, Any] = {"members": 1, "hidden_layer_sizes": (32, 16), "epochs": 30, "dtype": "float64"}


def contestants(seed: int) -> dict[str, Any]:
    def scaled(model: Any) -> Any:
        return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)

    return {
        "NumPy network": DNNClassifier(engine="numpy", random_state=seed, **SMALL),
        "Keras network": DNNClassifier(engine="keras", random_state=seed, **SMALL),
        "logistic regression": scaled(LogisticRegression()),
        "scikit-learn's MLP": scaled(MLPClassifier(random_state=seed)),
        "histogram boosting": scaled(HistGradientBoostingClassifier(random_state=seed)),
    }


def run(seed: int) -> Lesson:
    table = diabetes_table()
    X, y = table.drop(columns="Outcome").assign(Sex=(table.Sex == "Male") * 1.0), table.Outcome.to_numpy()
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(X, y))

    rows, answers, aucs, losses = {}, {}, {}, {}
    for name, model in contestants(seed).items():
        start = perf_counter()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the MLP's 200 epochs
            p = answers[name] = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
        aucs[name] = [roc_auc_score(y[test], p[test]) for _, test in folds]
        losses[name] = [log_loss(y[test], p[test]) for _, test in folds]
        rows[name] = {
            "roc_auc": np.mean(aucs[name]),
            "log_loss": np.mean(losses[name]),
            "accuracy": accuracy_score(y, p >= 0.5),
            "seconds": perf_counter() - start,
        }

    gap = np.abs(answers["NumPy network"] - answers["Keras network"]).max()
    lowest = min(row["log_loss"] for row in rows.values())
    best = [name for name in rows if np.isclose(rows[name]["log_loss"], lowest)]
    setting = ", ".join(f"{name}={value!r}" for name, value in SMALL.items())
    return Lesson(
        f"{FOLDS}-fold stratified cross-validation on the {len(y):,} rows of the diabetes table. To be "
        f"quick, the networks are smaller than the default: DNNClassifier({setting}). "
        "The baselines have scikit-learn's defaults.",
        {"model": rows, "engines": {"NumPy and Keras": {"largest_difference": gap}}},
        [
            f"From one seed, the two implementations' probabilities differ by at most {gap:.0e}.",
            f"ROC AUC spans {np.ptp([row['roc_auc'] for row in rows.values()]):.3f} between the models, and "
            f"{np.ptp(aucs[best[0]]):.3f} between one model's folds. HbA1c alone scores "
            f"{roc_auc_score(y, X.HbA1c):.3f}, which leaves little to gain.",
            f"Log loss also asks that the probabilities be right. The lowest: {' and '.join(best)}.",
        ],
        [
            Dots("ROC AUC of each fold", "higher is better", "", aucs),
            Dots("Log loss of each fold", "lower is better", "", losses),
        ],
    )
