"""Find what would make a model look better than it should: columns that give the target away."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_dnn.errors import Notice, Option
from keras_dnn.tables import listing
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.preprocessing.inputs import numeric_columns
from scratch_ref.notation import Array

TELLING_ROWS = 30  # in fewer, a match may be luck
FIRST_LOOK = 2000  # rows, which clear most columns
MOST_TERMS, MOST_CANDIDATES = 6, 200
EXACT = 2e-5  # of the target's variance is left, as by rounding


def find_leaks(dataset: Dataset) -> Iterator[Notice]:
    """Columns that hold the target: under other labels, in other units, or as their sum or product."""
    if dataset.rows < TELLING_ROWS or dataset.truth.ndim > 1:
        return
    numbers = {
        c.name: x for c, x in zip(numeric_columns(dataset.columns), dataset.inputs.numbers.T, strict=True)
    }
    if dataset.classes is None:
        with np.errstate(all="ignore"):
            found = list(_formulas(numbers, dataset.truth))
    else:
        columns = numbers | {name: cells.codes for name, cells in dataset.inputs.strings.items()}
        found = [[name] for name, values in columns.items() if _relabels(values, dataset.truth)]
    for names in found:
        quoted = listing([repr(name) for name in names], most=MOST_TERMS)
        subject, it = (
            (f"Columns {quoted} together give", "them") if names[1:] else (f"Column {quoted} gives", "it")
        )
        yield Notice(
            f"{subject} the target away in every row, so the score may be too good. ",
            f"If new rows will not have {it}, leave {it} out with ",
            Option("drop"),
            ".",
            topic="leak",
            column=names[0],
        )


def _relabels(values: Array, truth: Array) -> bool:
    """Numbered in order of appearance, the two are the same."""
    return all(
        np.array_equal(pd.factorize(values[rows], use_na_sentinel=False)[0], pd.factorize(truth[rows])[0])
        for rows in (slice(TELLING_ROWS), slice(None))
    )


def _formulas(numbers: dict[str, Array], truth: Array) -> Iterator[list[str]]:
    rows = np.random.default_rng(0).choice(len(truth), min(len(truth), FIRST_LOOK), replace=False)
    table = np.column_stack([*(values[rows] for values in numbers.values()), truth[rows]]).astype(float)
    for form in (table, np.log(table)):  # a product is a sum of logarithms
        usable = np.isfinite(form).mean(axis=0) > 0.95
        form = form[np.isfinite(form[:, usable]).all(axis=1)] if usable[-1] else form[:0]
        if len(form) < TELLING_ROWS:
            continue
        form = form / np.abs(form).max(axis=0)
        form = np.nan_to_num((form - form.mean(axis=0)) / form.std(axis=0)) * usable
        X, y, names = form[:, :-1], form[:, -1], np.array(list(numbers), object)
        closeness = np.abs(y @ X) / len(y)
        if (copies := 1 - closeness**2 < EXACT).any():
            yield from ([name] for name in names[copies])
            return
        terms = np.argsort(-closeness)[: min(MOST_CANDIDATES, len(y) // 3)]
        terms = terms[np.abs(np.linalg.lstsq(X[:, terms], y)[0]) > np.sqrt(EXACT)]
        residual = y - X[:, terms] @ np.linalg.lstsq(X[:, terms], y)[0]
        if 0 < len(terms) <= MOST_TERMS and residual.var() < EXACT:
            yield names[np.sort(terms)].tolist()
            return
