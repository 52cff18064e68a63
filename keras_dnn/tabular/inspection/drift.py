"""Detect data drift by counting what training never saw: missing values, new levels and far-off numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from keras_dnn.errors import Excerpt, Notice
from keras_dnn.tables import Levels
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import FLOAT_MAX, Number, number_features
from keras_dnn.tabular.preprocessing.inputs import Inputs, numeric_columns, to_inputs
from keras_dnn.tabular.preprocessing.lookups import codes_and_names

EXAMPLES = 3  # of new levels, that a notice quotes for each column
FAR = 1.0  # training ranges beyond either end. Less would warn of ordinary growth, more would miss a unit.
FAR_IN_QUARTILES = 30  # from the centre, if the model did not record its training range


class TrainingSummary:
    """The levels, ranges and missing values that a model saw in training, worked out once."""

    def __init__(self, model: TableModel) -> None:
        encoder = model.encoder
        self.levels = {category.name: encoder.levels(category.name) for category in encoder.categories}
        # The levels that pandas.read_csv turns into missing values.
        self.na_levels = {
            name: {level for level in levels if level.lower() in ("none", "na")}
            for name, levels in self.levels.items()
        }
        self.subject = model.split.column if model.split.kind == "group" else None

        scalers: dict[str, Number] = {}
        for number, feature in zip(encoder.numbers, number_features(model.columns), strict=False):
            scalers.setdefault(feature.column, number)  # a date has several, and the first is its time
        columns = numeric_columns(model.columns)
        self.numeric_names = [column.name for column in columns]
        self.never_missing = np.array([not scalers[name].has_gaps for name in self.numeric_names], bool)
        self.low, self.high = np.full((2, len(columns)), np.nan)  # NaN sets no limit
        for j, column in enumerate(columns):
            number = scalers[column.name]
            if number.scale and not column.period:
                self.low[j], self.high[j] = _plausible_range(number)


def _plausible_range(number: Number) -> tuple[float, float]:
    """Give the limits beyond which a value is far outside those of training."""
    if number.high < FLOAT_MAX:
        margin = FAR * (number.high - number.low)
        return number.low - margin, number.high + margin
    margin = FAR_IN_QUARTILES / number.scale
    return number.centre - margin, number.centre + margin


class DriftCounter:
    """Counts, by column and over any number of batches, the values that are unlike those of training."""

    def __init__(self, model: TableModel, training: TrainingSummary | None = None) -> None:
        self.training = training or TrainingSummary(model)
        self.blanks = Counter[str]()  # where training had none
        self.far = Counter[str]()
        self.unseen = Counter[str]()
        self.examples: dict[str, list[str]] = defaultdict(list)  # of the unseen levels
        # Only for the columns that have a level such as "None": the blanks, and the rows with that level.
        self.maybe_lost = Counter[str]()
        self.not_lost = Counter[str]()

    def count(self, inputs: Inputs) -> Self:
        """Add a batch of rows to the counts."""
        training = self.training
        is_blank = np.isnan(inputs.numbers) & training.never_missing
        is_far = (inputs.numbers < training.low) | (inputs.numbers > training.high)
        for counter, flags in ((self.blanks, is_blank), (self.far, is_far)):
            if flags.any():
                counter.update(dict(zip(training.numeric_names, flags.sum(axis=0).tolist(), strict=True)))
        for name in training.levels:
            if name != training.subject:  # new subjects are what such a model is for
                self._count_levels(name, inputs.strings[name])
        return self

    def _count_levels(self, name: str, cells: Levels) -> None:
        known = self.training.levels[name]
        na_levels = self.training.na_levels[name]
        codes, levels = codes_and_names(cells)  # a missing value is the level ""
        if known.issuperset(levels) and not na_levels:
            return
        counts = np.bincount(codes % len(levels), minlength=len(levels)).tolist()  # the code −1 is the last
        rows = {level: count for level, count in zip(levels, counts, strict=True) if count}
        if na_levels:
            self.maybe_lost[name] += rows.get("", 0)
            self.not_lost[name] += sum(rows.get(level, 0) for level in na_levels)
        new = {level: count for level, count in rows.items() if level not in known}
        self.blanks[name] += new.pop("", 0)
        self.unseen[name] += sum(new.values())
        self.examples[name] = list(dict.fromkeys([*self.examples[name], *new]))[:EXAMPLES]

    def notices(self) -> Iterator[Notice]:
        """Report each kind of drift in each column."""
        # A unary plus drops a Counter's zeros.
        for name, count in (+self.maybe_lost).items():
            if not self.not_lost[name]:
                yield Notice(
                    f"Column {name!r} is blank in {count_of_rows(count)}, and no row has the level "
                    f"{min(self.training.na_levels[name])!r} that training saw. pandas.read_csv turns None "
                    "and NA into blanks, which changes the predictions. If you read these rows with it, "
                    "pass keep_default_na=False.",
                    topic="lost level",
                    column=name,
                )
        for name, count in (+self.blanks).items():
            substitute = "an unknown level" if name in self.training.levels else "the typical value"
            yield Notice(
                f"Column {name!r} is blank in {count_of_rows(count)}, but never was in training. "
                f"A blank is read as {substitute}.",
                topic="blank",
                column=name,
            )
        for name, count in (+self.unseen).items():
            yield Notice(
                f"Column {name!r} has a level that was rare or unseen in training in {count_of_rows(count)}",
                Excerpt(f", such as {', '.join(map(repr, self.examples[name]))}"),
                ". It is read as an unknown level.",
                topic="unseen level",
                column=name,
            )
        for name, count in (+self.far).items():
            yield Notice(
                f"Column {name!r} lies far outside its training values in {count_of_rows(count)}. "
                "Check its unit.",
                topic="far outside",
                column=name,
            )


def imputation_notes(model: TableModel, frame: pd.DataFrame) -> dict[str, str]:
    """Say, by column, how the model reads each missing value and unseen level of the first row."""
    inputs = to_inputs(frame.iloc[:1], model.columns)
    training = TrainingSummary(model)
    notes = {}
    for name, value in zip(training.numeric_names, inputs.numbers[0], strict=True):
        if np.isnan(value):
            notes[name] = f"{name} is missing, so the typical value stands in."
    for name, known in training.levels.items():
        codes, levels = codes_and_names(inputs.strings[name])
        level = levels[codes[0]]
        if level not in known:
            cause = "was rare or unseen in training" if level else "is missing"
            notes[name] = f"{name} {cause}, so it counts as an unknown level."
        elif not level:
            notes[name] = f"{name} is missing, which is a level of its own."
    return notes


def count_of_rows(count: int) -> str:
    """Write a count such as "1 row" or "1,200 rows"."""
    return "1 row" if count == 1 else f"{count:,} rows"
