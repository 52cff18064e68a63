"""Count what training never saw: blanks in a column that had none, new levels, and far-off numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from keras_dnn.errors import Excerpt, Notice
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import HUGE, Number, number_features
from keras_dnn.tabular.preprocessing.inputs import Inputs, numeric_columns, to_inputs
from keras_dnn.tabular.preprocessing.lookups import present

EXAMPLES = 3  # of new levels, for each column
FAR = 1.0  # beyond the values of training, in ranges of them
FAR_IN_QUARTILES = 30  # where a model does not know that range


class TrainingSummary:
    """What training saw, worked out once for a model."""

    def __init__(self, model: TableModel) -> None:
        encoder, columns = model.encoder, numeric_columns(model.columns)
        self.levels = {category.name: encoder.levels(category.name) for category in encoder.categories}
        # For each column, the levels that pandas.read_csv turns into missing values.
        self.fragile = {
            name: {level for level in levels if level.lower() in ("none", "na")}
            for name, levels in self.levels.items()
        }
        first: dict[str, Number] = {}  # a date's first number is its time
        for number, feature in zip(encoder.numbers, number_features(model.columns), strict=False):
            first.setdefault(feature.column, number)
        self.names, numbers = [column.name for column in columns], [first[column.name] for column in columns]
        self.complete = np.array([not number.has_gaps for number in numbers], bool)
        self.low, self.high = np.full((2, len(columns)), np.nan)
        for j, (column, number) in enumerate(zip(columns, numbers, strict=True)):
            if number.scale and not column.period:
                known = number.high < HUGE
                low, high = (number.low, number.high) if known else (number.centre, number.centre)
                reach = FAR * (high - low) if known else FAR_IN_QUARTILES / number.scale
                self.low[j], self.high[j] = low - reach, high + reach
        # New subjects are what such a model is for.
        self.subject = model.split.column if model.split.kind == "group" else None


class DriftCounter:
    def __init__(self, model: TableModel, familiar: TrainingSummary | None = None) -> None:
        self.familiar = familiar or TrainingSummary(model)
        self.blanks, self.unseen, self.far = Counter[str](), Counter[str](), Counter[str]()
        self.examples: dict[str, list[str]] = defaultdict(list)
        self.all_blanks, self.fragile = Counter[str](), Counter[str]()  # in the columns with a fragile level

    def count(self, inputs: Inputs) -> Self:
        familiar, numbers = self.familiar, inputs.numbers
        far = (numbers < familiar.low) | (numbers > familiar.high)
        for counter, found in ((self.blanks, np.isnan(numbers) & familiar.complete), (self.far, far)):
            if found.any():
                counter.update(dict(zip(familiar.names, found.sum(axis=0).tolist(), strict=True)))
        for name, known in familiar.levels.items():
            codes, levels = present(inputs.strings[name])
            if name == familiar.subject or (known.issuperset(levels) and not familiar.fragile[name]):
                continue
            counts = np.bincount(codes % len(levels), minlength=len(levels)).tolist()
            if fragile := familiar.fragile[name]:
                self.all_blanks[name] += counts[-1]
                self.fragile[name] += sum(
                    counts[levels.index(level)] for level in fragile.intersection(levels)
                )
            new = {
                level: count
                for level, count in zip(levels, counts, strict=True)
                if count and level not in known
            }
            self.blanks[name] += new.pop("", 0)
            self.unseen[name] += sum(new.values())
            self.examples[name] = list(dict.fromkeys([*self.examples[name], *new]))[:EXAMPLES]
        return self

    def notices(self) -> Iterator[Notice]:
        for name, count in (+self.all_blanks).items():
            if not self.fragile[name]:
                text = (
                    f"Column {name!r} is blank in {count_of_rows(count)}, and none has training's level "
                    f"{min(self.familiar.fragile[name])!r}. pandas.read_csv turns None and NA into blanks, "
                    "which changes the predictions. If it read these rows, give it keep_default_na=False."
                )
                yield Notice(text, topic="lost level", column=name)
        for name, count in (+self.blanks).items():
            treated = "an unknown level" if name in self.familiar.levels else "the typical value"
            text = f"Column {name!r} is blank in {count_of_rows(count)}, but never was in training."
            yield Notice(f"{text} Taken as {treated}.", topic="blank", column=name)
        for name, count in (+self.unseen).items():
            yield Notice(
                f"Column {name!r} has a level that was rare or unseen in training in {count_of_rows(count)}",
                Excerpt(f", such as {', '.join(map(repr, self.examples[name]))}"),
                ". Taken as an unknown level.",
                topic="unseen level",
                column=name,
            )
        for name, count in (+self.far).items():
            text = f"Column {name!r} lies far outside its training values in {count_of_rows(count)}."
            yield Notice(f"{text} Check its unit.", topic="far outside", column=name)


def imputation_notes(model: TableModel, frame: pd.DataFrame) -> dict[str, str]:
    """For the first row: what stood in for each gap and each unseen level."""
    inputs, familiar = to_inputs(frame.iloc[:1], model.columns), TrainingSummary(model)
    found = {
        name: "is missing, so the typical value stands in"
        for name, value in zip(familiar.names, inputs.numbers[0], strict=True)
        if np.isnan(value)
    }
    for name, known in familiar.levels.items():
        codes, levels = present(inputs.strings[name])
        if (level := levels[codes[0]]) not in known:
            cause = "was rare or unseen in training" if level else "is missing"
            found[name] = f"{cause}, so it counts as an unknown level"
        elif not level:
            found[name] = "is missing, which is a level of its own"
    return {name: f"{name} {what}." for name, what in found.items()}


def count_of_rows(count: int) -> str:
    return f"{count:,} {'row' if count == 1 else 'rows'}"
