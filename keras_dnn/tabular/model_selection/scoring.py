"""Score a model on rows whose targets are known, with bootstrap confidence intervals and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import Notice
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.bootstrap import Bootstrap, Estimate
from keras_dnn.tabular.model_selection.metrics import (
    TERMS,
    UNSEEN,
    Definition,
    Metrics,
    Scorer,
    compute_metrics,
    main_metric,
    make_scorers,
    weighted_mean,
)
from keras_dnn.tabular.preprocessing.inputs import to_inputs
from scratch_ref.notation import Array

VERDICTS = {
    "better": "{model} is better than {rival}, judged by {metric}.",
    "level": "{model} is level with {rival}, judged by {metric}: the difference is within chance.",
    "worse": "{model} is worse than {rival}, judged by {metric}.",
    "guessing": "{model} is no better than guessing, judged by {metric}.",
    "unrivalled": "{model} is better than guessing, judged by {metric}.",  # it has no baseline
}


def describe_baseline(model: TableModel) -> Definition:
    """Name and explain the baseline that a model is compared with."""
    if history := model.encoder.history:
        if history.panel.season == 1:
            return Definition("the naive forecast", "each series' latest value, repeated")
        gloss = f"each series' latest season of {history.panel.season} periods, repeated"
        return Definition("the seasonal naive forecast", gloss)
    name = "linear regression" if model.classes is None else "logistic regression"
    return Definition(name, "a simple model that adds up one effect for each column, fitted on the same rows")


def describe_constant(model: TableModel) -> str:
    """Say what the constant guess predicts."""
    arch = model.members[0].arch
    if model.classes is not None:
        return "each class's share"
    if arch.loss == "quantile":
        return f"the {arch.quantile:.4g} quantile"
    return "the median" if arch.loss == "absolute" else "the mean"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(NotebookDisplay):
    """A model's predictions and scores on rows whose targets are known.

    `keras_dnn.evaluate` returns one, and the result of `keras_dnn.train` has one for each of its `folds`.

    Attributes
    ----------
    metrics : dict of str to float or None
        Each metric by name, such as "rmse" or "log_loss". None where the rows leave it undefined.
    uncertainty : dict of str to float or None
        The half-width of each metric's 95% bootstrap confidence interval.
    means, means_uncertainty : dict of str to float or None
        Averages over the rows, and their ±: "truth", "prediction" and "bias", and where they apply
        "predicted_positive", "confidence", "coverage", "interval_width", "cost", "cost_always_yes" and
        "cost_always_no".
    subgroups : dict of str to Evaluation
        The rows of each value in the column `by`. Blank cells are under "".
    against : ModelComparison or None
        The `verdict` against another model, that model's scores as `other`, and the paired `difference`.
    verdict : str
        A sentence that compares the network with guessing and with the linear baseline.
    baseline : Evaluation or None
        The same rows under the linear baseline, if the model has one.
    task : {"binary", "multiclass", "regression"}
    rows : int
    model : TableModel
    frame : DataFrame
        The rows' features.
    truth : ndarray of shape (rows,)
        The targets: numbers, or positions in `model.classes` with -1 for a label unseen in training.
    outputs : ndarray of shape (rows, outputs)
        The predicted numbers or probabilities. With two classes, only that of the positive one.
    weight : ndarray of shape (rows,) or None
    groups : ndarray of shape (rows,) or None
        Rows with the same number, such as those of one subject, are resampled together.
    notices : list of Notice
    costs : pair of float or None
        Of a false positive and of a false negative.
    intervals : ndarray of shape (rows, 2) or None
        The ends of each row's 90% prediction interval.
    file, by : str
        The names of the scored file and of the subgroups' column, or "".

    Examples
    --------
    >>> import numpy as np, pandas as pd, keras_dnn
    >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    >>> table["y"] = table["a"] * table["b"]
    >>> model = keras_dnn.train(table[:200], target="y", engine="numpy", members=1).estimator
    >>> scored = keras_dnn.evaluate(model, table[200:])
    >>> list(scored.metrics)
    ['rmse', 'mae', 'r2']
    >>> scored.verdict
    'The network is better than linear regression, judged by RMSE.'
    """

    model: TableModel
    frame: pd.DataFrame
    truth: Array
    outputs: Array
    weight: Array | None = None
    groups: Array | None = None
    notices: list[Notice] = field(default_factory=list)
    costs: Sequence[float] | None = None
    intervals: Array | None = None
    file: str = ""
    by: str = ""
    subgroups: dict[str, "Evaluation"] = field(default_factory=dict)
    against: "ModelComparison | None" = None

    @classmethod
    def of(
        cls,
        model: TableModel,
        frame: pd.DataFrame,
        y_true: Array,
        weight: Array | None = None,
        groups: Array | None = None,
    ) -> "Evaluation":
        """Predict the rows of `frame`, and score them against `y_true`."""
        return cls(model, frame, y_true, model.outputs(frame), weight, groups)

    def take(self, rows: Array) -> "Evaluation":
        """Select some of the rows, by position."""
        arrays = {name: getattr(self, name) for name in ("truth", "outputs", "weight", "groups", "intervals")}
        selected = {name: values[rows] for name, values in arrays.items() if values is not None}
        return replace(self, frame=self.frame.iloc[rows], subgroups={}, against=None, **selected)

    @property
    def task(self) -> str:
        return self.model.task

    @property
    def rows(self) -> int:
        return len(self.truth)

    @property
    def row_weights(self) -> Array:
        return np.ones(self.rows) if self.weight is None else self.weight

    @property
    def chosen(self) -> Array:
        """Each row's predicted class, as a position in `model.classes`."""
        return self.model.class_indices(self.outputs)

    @cached_property
    def naive_errors(self) -> Array:
        """The divisor of each row's error in MASE: the naive forecast's error on its series, in training."""
        encoder = self.model.encoder
        if encoder.history is None:
            return np.ones(self.rows)
        series, _ = encoder.locate(to_inputs(self.frame, encoder.columns))
        return np.array([record.naive_error for record in encoder.history.series])[series[:, 0].astype(int)]

    @cached_property
    def metrics(self) -> Metrics:
        return compute_metrics(self.model, self.truth, self.outputs, self.weight, self.naive_errors)

    @cached_property
    def baseline(self) -> "Evaluation | None":
        linear = self.model.baseline_model()
        if linear is None:
            return None
        return Evaluation.of(linear, self.frame, self.truth, self.weight, self.groups)

    @cached_property
    def constant_outputs(self) -> Array:
        """The constant prediction for every row: the training rows' mean, or each class's share.

        If the model did not record it, these rows stand in for the training rows.
        """
        model = self.model
        if model.constant_prediction:
            constant = np.array(model.constant_prediction)
        elif model.classes is None:
            constant = self.truth.mean(keepdims=True)
        else:
            counts = np.bincount(self.truth[self.truth != UNSEEN], minlength=len(model.classes))
            # Of two classes, only the second has an output.
            constant = counts[-model.n_outputs :] / counts.sum()
        return np.broadcast_to(constant, self.outputs.shape)

    @cached_property
    def comparison(self) -> "ScoreComparison":
        return bootstrap_scores(self.model, [self])

    @property
    def uncertainty(self) -> Metrics:
        return self.comparison.network.uncertainty

    @cached_property
    def mean_estimate(self) -> Estimate:
        return bootstrap_means([self], self.costs)

    @property
    def means(self) -> Metrics:
        return self.mean_estimate.metrics

    @property
    def means_uncertainty(self) -> Metrics:
        return self.mean_estimate.uncertainty

    @property
    def verdict(self) -> str:
        return verdict_sentence(self.comparison, self.notices)

    def __repr__(self) -> str:
        return f"Evaluation(task={self.task!r}, rows={self.rows}, metrics={self.metrics})"


class ScoreComparison(NamedTuple):
    """The scores of the network, the linear baseline and the constant prediction on the same rows."""

    network: Estimate
    baseline: Estimate | None
    constant: Estimate
    verdict: str  # a key of VERDICTS
    sentence: str


class ModelComparison(NamedTuple):
    """A model against another on the same rows."""

    name: str  # of the other model
    other: Estimate
    difference: Estimate  # the model's scores minus the other's, with a paired ±
    verdict: str  # "better", "level" or "worse", said of the first model
    sentence: str


@np.errstate(all="ignore")
def bootstrap_scores(model: TableModel, folds: Sequence[Evaluation]) -> ScoreComparison:
    """Score the pooled rows of the folds, and compare the network with its rivals by a paired bootstrap."""
    constants = [replace(fold, outputs=fold.constant_outputs) for fold in folds]
    scorers = {"network": _pooled_scorers(model, folds), "constant": _pooled_scorers(model, constants)}
    if model.classes is not None:
        # A constant ranks no row above another, although it differs a little from fold to fold.
        zeros = [replace(fold, outputs=0 * fold.outputs) for fold in folds]
        scorers["constant"]["roc_auc"] = _pooled_scorers(model, zeros)["roc_auc"]
    if baselines := [fold.baseline for fold in folds if fold.baseline]:
        scorers["baseline"] = _pooled_scorers(model, baselines)

    bootstrap = Bootstrap(folds)
    replicates = {name: bootstrap.replicates(each) for name, each in scorers.items()}
    estimates = {name: bootstrap.estimate(each) for name, each in replicates.items()}
    main = main_metric(model)
    loss = replicates["network"][main]
    # Guessing the mean is no rival to a forecast, and errs so unevenly that it could seem level with one.
    if not model.encoder.history and bootstrap.verdict(loss, replicates["constant"][main]) != "better":
        verdict = "guessing"
    elif baselines:
        verdict = bootstrap.verdict(loss, replicates["baseline"][main])
    else:
        verdict = "unrivalled"
    rival = describe_baseline(model).name
    sentence = VERDICTS[verdict].format(model="The network", rival=rival, metric=TERMS[main].name)
    return ScoreComparison(
        estimates["network"], estimates.get("baseline"), estimates["constant"], verdict, sentence
    )


@np.errstate(all="ignore")
def compare_scores(first: Evaluation, other: Evaluation, name: str) -> ModelComparison:
    """Compare two models on the same rows by a paired bootstrap, with the first one's metrics and weights."""
    bootstrap = Bootstrap([first])

    def replicates(scored: Evaluation) -> dict[str, Array]:
        scorers = make_scorers(first.model, scored.truth, scored.outputs, scored.chosen, first.naive_errors)
        if not np.array_equal(first.truth, other.truth):  # their positive classes differ
            scorers.pop("precision", None)
            scorers.pop("recall", None)
        elif first.costs is not None:
            scorers["cost"] = _mean_scorers([scored], first.costs)["cost"]
        return bootstrap.replicates(scorers)

    ours = replicates(first)
    theirs = replicates(other)
    difference = bootstrap.estimate({key: ours[key] - theirs[key] for key in ours})
    main = main_metric(first.model)
    verdict = bootstrap.verdict(ours[main], theirs[main])
    sentence = VERDICTS[verdict].format(model="This model", rival=name, metric=TERMS[main].name)
    return ModelComparison(name, bootstrap.estimate(theirs), difference, verdict, sentence)


def bootstrap_means(folds: Sequence[Evaluation], costs: Sequence[float] | None) -> Estimate:
    """Estimate the averages that `Evaluation.means` lists, over the pooled rows of the folds."""
    bootstrap = Bootstrap(folds)
    return bootstrap.estimate(bootstrap.replicates(_mean_scorers(folds, costs)))


def verdict_sentence(comparison: ScoreComparison, notices: Sequence[Notice]) -> str:
    """Return the verdict's sentence or, if the model was trained on the scored rows, the warning of that."""
    for notice in notices:
        if notice.topic == "training rows":
            return str(notice)
    return comparison.sentence


def pool(folds: Sequence[Evaluation], attribute: str) -> Array:
    """Join an array that each fold has, such as "truth" or "outputs"."""
    return np.concatenate([getattr(fold, attribute) for fold in folds])


def _pooled_scorers(model: TableModel, folds: Sequence[Evaluation]) -> dict[str, Scorer]:
    """Make the scorers of `model`'s metrics. Each fold's own model chooses the classes, by its threshold."""
    arrays = (pool(folds, name) for name in ("truth", "outputs", "chosen", "naive_errors"))
    return make_scorers(model, *arrays)


def _mean_scorers(folds: Sequence[Evaluation], costs: Sequence[float] | None) -> dict[str, Scorer]:
    """Make a scorer for each average. Rows with an unseen label are left out."""
    task = folds[0].task
    truth = pool(folds, "truth")
    outputs = pool(folds, "outputs")
    chosen = pool(folds, "chosen")
    if task == "multiclass":
        values = {"confidence": outputs[np.arange(len(chosen)), chosen]}
    else:
        values = {"truth": truth, "prediction": outputs[:, 0], "bias": outputs[:, 0] - truth}
    if task == "binary":
        values["predicted_positive"] = chosen
    if costs is not None:
        cost_of_error = np.take(costs, truth)  # a negative row can only be a false positive
        for key, answer in (("cost", chosen), ("cost_always_yes", 1), ("cost_always_no", 0)):
            values[key] = cost_of_error * (truth != answer)
    if folds[0].intervals is not None:
        lower, upper = pool(folds, "intervals").T
        values["coverage"] = (lower <= truth) & (truth <= upper)
        values["interval_width"] = upper - lower
    known = task == "regression" or truth != UNSEEN
    return {key: weighted_mean(each, among=known) for key, each in values.items()}
