"""Score a model on rows whose answers are known, and say how far to trust that score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import Notice
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import (
    UNSEEN,
    Metrics,
    compute_metrics,
    finite,
    main_metric,
    scorers,
)
from keras_dnn.tabular.model_selection.splitting import time_blocks
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

RESAMPLES, FEWEST_RESAMPLES, RESAMPLED_CELLS = 300, 30, 10**7
STRETCHES, MOST_UNITS = 12, 2000  # that are resampled: of a series, and otherwise
COVERING = 1.96  # standard errors, for 95%
VERDICTS = {
    "better": "The network is better than {}.",
    "level": "The network is level with {}: these rows cannot tell them apart.",
    "worse": "The network is worse than {}.",
    "guessing": "The network is no better than guessing.",
    "unrivalled": "The network is better than guessing.",
}


def baseline_name(task: str) -> str:
    return "linear regression" if task == "regression" else "logistic regression"


@dataclass(frozen=True, eq=False, repr=False)
class Scored(NotebookDisplay):
    model: TableModel
    frame: pd.DataFrame  # the rows' features
    truth: Array  # numbers, or positions in `model.classes`, with UNSEEN for any other label
    outputs: Array  # ŷ, a row per example
    weight: Array | None = None
    units: Array | None = None  # as in a Dataset
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: TableModel,
        frame: pd.DataFrame,
        truth: Array,
        weight: Array | None = None,
        units: Array | None = None,
    ) -> "Scored":
        return cls(model, frame, truth, model.outputs(frame), weight, units)

    @property
    def task(self) -> str:
        return self.model.task

    @property
    def rows(self) -> int:
        return len(self.truth)

    @cached_property
    def metrics(self) -> Metrics:
        return compute_metrics(self.model, self.truth, self.outputs, self.weight)

    @cached_property
    def baseline(self) -> "Scored | None":
        """The same rows under the linear baseline, which a model has if it came from `train`."""
        linear = self.model.linear()
        return Scored.of(linear, self.frame, self.truth, self.weight, self.units) if linear else None

    @cached_property
    def guesses(self) -> Array:
        """The best ŷ without a look at the row: the training rows' mean, or each class's share."""
        model = self.model
        if model.guess:
            guess = np.array(model.guess)
        elif model.classes is None:
            guess = self.truth.mean(keepdims=True)
        else:
            guess = np.bincount(self.truth[self.truth != UNSEEN], minlength=len(model.classes))
            guess = (guess / guess.sum())[-model.units :]
        return np.broadcast_to(guess, self.outputs.shape)

    @cached_property
    def judgement(self) -> "ScoreComparison":
        return bootstrap_scores(self.model, [self])

    @property
    def uncertainty(self) -> Metrics:
        return self.judgement.network.uncertainty

    @property
    def verdict(self) -> str:
        return verdict_of(self.judgement, self.notices)

    def __repr__(self) -> str:
        return f"Scored(task={self.task!r}, rows={self.rows}, metrics={self.metrics})"


class Estimate(NamedTuple):
    metrics: Metrics
    uncertainty: Metrics  # each score's ±, which holds the true one 19 times in 20


class ScoreComparison(NamedTuple):
    network: Estimate
    baseline: Estimate | None
    guess: Estimate
    verdict: str  # a key of VERDICTS
    sentence: str


@one_blas_thread()
@np.errstate(all="ignore")
def bootstrap_scores(model: TableModel, folds: Sequence[Scored]) -> ScoreComparison:
    """The folds' rows together. The ± comes from drawing them afresh, a unit of the split at a time."""
    truth = np.concatenate([fold.truth for fold in folds])
    weight = np.concatenate([np.ones(fold.rows) if fold.weight is None else fold.weight for fold in folds])
    outputs = {"network": [fold.outputs for fold in folds], "guess": [fold.guesses for fold in folds]}
    if linear := [fold.baseline.outputs for fold in folds if fold.baseline]:
        outputs["baseline"] = linear

    unit, random, main = _resampled_units(model, folds), np.random.default_rng(0), main_metric(model)
    count, resamples = (
        unit.max() + 1,
        np.clip(RESAMPLED_CELLS // len(truth) // model.units, FEWEST_RESAMPLES, RESAMPLES),
    )
    draws = random.multinomial(count, np.full(count, 1 / count), resamples)
    covering = COVERING * (1 + 2 / count) if count > 1 else np.nan  # few units say less than they seem to

    def spread(values: Array) -> float:
        values = values[np.isfinite(values)]
        size = np.abs(values).max(initial=0) or 1
        return float(covering * size * np.std(values / size)) if len(values) > 1 else np.nan

    estimates, losses = {}, {}
    for name, parts in outputs.items():
        # Each fold's model has its own threshold.
        chosen = np.concatenate([fold.model.choices(part) for fold, part in zip(folds, parts, strict=True)])
        scores = scorers(model, truth, np.concatenate(parts), chosen)
        if name == "guess" and "roc_auc" in scores:  # it ranks nothing, though the folds' guesses differ
            scores["roc_auc"] = scorers(model, truth, 0 * np.concatenate(parts), chosen)["roc_auc"]
        drawn = np.array(
            [[score(w) for score in scores.values()] for w in (weight * draw[unit] for draw in draws)]
        )
        estimates[name] = Estimate(
            {key: finite(score(weight)) for key, score in scores.items()},
            {key: finite(spread(values)) for key, values in zip(scores, drawn.T, strict=True)},
        )
        losses[name] = scores[main](weight), drawn[:, list(scores).index(main)]

    def lead(name: str) -> float:
        """Over a rival on the same draws, in units of its own ±."""
        (ours, our_draws), (theirs, their_draws) = losses["network"], losses[name]
        return float(np.divide(theirs - ours, spread(their_draws - our_draws) + 1e-9 * abs(theirs)))

    if not lead("guess") > 1:
        verdict = "guessing"
    elif "baseline" not in losses:
        verdict = "unrivalled"
    else:
        verdict = "better" if lead("baseline") > 1 else "worse" if lead("baseline") < -1 else "level"
    sentence = VERDICTS[verdict].format(baseline_name(model.task))
    return ScoreComparison(
        estimates["network"], estimates.get("baseline"), estimates["guess"], verdict, sentence
    )


def verdict_of(judgement: ScoreComparison, notices: Sequence[Notice]) -> str:
    """On rows that the model was trained on, only that it was."""
    return next((str(notice) for notice in notices if notice.topic == "training rows"), judgement.sentence)


def _resampled_units(model: TableModel, folds: Sequence[Scored]) -> Array:
    """Errors that are close in time are alike, so a series is drawn in long stretches."""
    if any(fold.units is None for fold in folds):
        return np.arange(sum(fold.rows for fold in folds)) % MOST_UNITS
    units = np.unique(np.concatenate([np.asarray(fold.units) for fold in folds]), return_inverse=True)[1]
    if units.max() < 3:  # too few to draw from, as where all rows are of one year
        return np.arange(len(units)) * STRETCHES // len(units)
    return time_blocks(units, STRETCHES) if model.split.kind == "time" else units % MOST_UNITS
