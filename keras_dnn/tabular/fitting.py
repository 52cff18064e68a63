"""From a Dataset to a model: encode, train the members, and calibrate on the rows that they held out."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.progress import OnProgress, stages
from keras_dnn.tabular.config import DECISIONS, Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.averaging import Member
from keras_dnn.tabular.ensemble.calibration import (
    choose_threshold,
    out_of_fold,
    temperature_scaling,
    weight_members,
)
from keras_dnn.tabular.ensemble.defaults import Defaults
from keras_dnn.tabular.ensemble.linear_part import edge_slopes, subject_offsets, with_linear_part
from keras_dnn.tabular.ensemble.member_training import Encoded, Job, Trained, train_members
from keras_dnn.tabular.ensemble.warm_start import going_on, with_memory_of
from keras_dnn.tabular.inspection.intervals import fit_intervals
from keras_dnn.tabular.labels import class_weights, labels_of, spellings_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.baseline import fit_baseline
from keras_dnn.tabular.model_selection.splitting import FOLDS, assign_folds
from keras_dnn.tabular.preprocessing.binning import SAMPLE_CELLS
from keras_dnn.tabular.preprocessing.encoder_fitting import Encoding, fit_encoder
from keras_dnn.tabular.preprocessing.input_scaling import InputScaling, input_scaling_for
from keras_dnn.tabular.preprocessing.trend import trend_at
from scratch_ref import Architecture
from scratch_ref.notation import Array

FOLD_ROWS = 10_000  # a member validates on about this many rows at most
PILE_SHARE = 0.1
FIRST_LOOK, LONG_LOOK = 200, 20_000  # rows. The first few mostly show two decisions.
GOING_ON_RATE = 0.003  # low enough that a trained member keeps what it knows


def fit(
    dataset: Dataset,
    config: Config,
    on_progress: OnProgress = None,
    *,
    start: TableModel | None = None,
    baseline: bool = False,
    for_scoring: bool = False,
) -> TableModel:
    """Given a model to `start` from, its members go on training, and its encoding stays."""
    check_target(dataset, config)
    random, recipe = config.random(), Defaults(config, dataset.rows, for_scoring)
    if for_scoring:  # a level has fewer rows in a fold than in the table
        config = replace(config, min_frequency=max(round(config.min_frequency * (1 - 1 / FOLDS)), 1))
    if start is None:
        encoding = fit_encoder(dataset, config, random)
        trend, subject = encoding.trend, None
        offset = trend_at(trend, encoding.encoder, encoding.numbers)
        encoded = Encoded(dataset, encoding.encoder, encoding.numbers, config.dtype, config.loss, offset)
        jobs = new_jobs(recipe, encoding, encoded, random)
    else:
        encoded, earlier, trend, subject = going_on(start, dataset, config, random)
        jobs = further_jobs(recipe, earlier, encoded, validation_folds(recipe, dataset, random), random)
    linear = fit_baseline(dataset, encoded, trend, jobs[0].arch, random) if baseline else None
    results = train_in_turn(recipe, jobs, encoded, on_progress)

    if recipe.in_rounds and len(jobs[0].validation_rows):
        results = weight_members(results, len(recipe.styles), encoded)
        results = results if dataset.classes is None else temperature_scaling(results, encoded)
    members = (result.member.rescaled(encoded.shift, encoded.spread) for result in results)
    model = TableModel(
        encoded.encoder,
        tuple(members),
        dataset.classes,
        dataset.target,
        bounds=bounds_of(dataset, config),
        threshold=float(config.threshold),
        preference=tuple(class_weights(config.class_weight, dataset).tolist()) if config.class_weight else (),
        histories=tuple(result.history for result in results),
        baseline=linear,
        guess=tuple(guess_of(dataset, jobs[0].arch).tolist()),
        split=dataset.split,
        fingerprint=dataset.fingerprint,
        spellings=spellings_of(dataset),
    )
    if start:
        model = with_memory_of(start, model, dataset)
    held_out = out_of_fold(results, encoded)
    model = replace(model, threshold=choose_threshold(config, held_out))
    if not for_scoring:
        model = replace(model, conformal=fit_intervals(model, held_out))
    if config.subject_offsets and not start:
        subject = subject_offsets(model, dataset)
    return with_linear_part(model, trend, edge_slopes(model, encoded, trend, random), subject)


def check_target(dataset: Dataset, config: Config) -> None:
    config.check_task(dataset.task, 0 if dataset.classes is None else len(dataset.classes))
    if config.loss == "poisson" and (dataset.truth.min() < 0 or not dataset.targets().any(axis=0).all()):
        raise InputError(Option("loss", "poisson"), " needs a target that is never negative, and not all 0.")


def new_jobs(
    recipe: Defaults, encoding: Encoding, encoded: Encoded, random: np.random.Generator
) -> list[Job]:
    dataset, folds, jobs = encoded.dataset, validation_folds(recipe, encoded.dataset, random), []
    sample = encoded.matrix(
        np.arange(0, dataset.rows, dataset.rows * encoding.encoder.width // SAMPLE_CELLS + 1)
    )
    # A forecast breaks the correlations among a calendar's columns, and whitening would magnify that.
    may_whiten = dataset.split.kind != "time"
    lenses = {
        style: input_scaling_for(style, recipe.config, encoding, sample, may_whiten)
        for style in recipe.styles
    }
    for k, seed in enumerate(random.integers(2**31, size=recipe.members).tolist()):
        style = recipe.styles[k % len(recipe.styles)]
        arch = recipe.architecture(style, len(lenses[style].gains), dataset.outputs, dataset.task)
        settings, fold = recipe.settings(style.learning_rate, arch), folds[k]
        jobs.append(Job(arch, settings, style.initializer, seed, lenses[style], fold))
    return jobs


def further_jobs(
    recipe: Defaults, members: list[Member], encoded: Encoded, folds: list[Array], random: np.random.Generator
) -> list[Job]:
    width, jobs = encoded.encoder.width, []
    for k, member in enumerate(members):
        arch, parameters, _ = member.rescaled(-encoded.shift / encoded.unit, 1 / encoded.unit)
        settings, seed = recipe.settings(GOING_ON_RATE, arch), int(random.integers(2**31))
        jobs.append(Job(arch, settings, parameters, seed, InputScaling(np.ones(width)), folds[k]))
    return jobs


def train_in_turn(
    recipe: Defaults, jobs: list[Job], encoded: Encoded, on_progress: OnProgress
) -> list[Trained]:
    """A first round finds how many epochs each style needs, and the others then plan for as many."""
    count = len(recipe.styles)
    if not recipe.scouts:
        return train_members(jobs, encoded, recipe, on_progress)
    first, then = stages([count, len(jobs) - count], on_progress)
    scouts = train_members(jobs[:count], encoded, recipe, first)
    others = [
        job._replace(settings=recipe.after(scout.history, job.settings))
        for job, scout in zip(jobs[count:], cycle(scouts))
    ]
    return scouts + train_members(others, encoded, recipe, then)


def validation_folds(recipe: Defaults, dataset: Dataset, random: np.random.Generator) -> list[Array]:
    """The rows that each member validates on."""
    count = FOLDS if dataset.split.kind == "time" else recipe.folds
    fold = assign_folds(dataset, random, max(count, dataset.rows // FOLD_ROWS))
    rows = [np.flatnonzero((fold == k) & recipe.early_stopping) for k in range(count)]
    return [rows[recipe.fold_of(member) % count] for member in range(recipe.members)]


def bounds_of(dataset: Dataset, config: Config) -> tuple[float, ...]:
    """Bound the predictions at 0, or at 0 and 1, if the targets pile up there as claims or shares do."""
    if dataset.classes is not None or config.is_linear or not config.clip or dataset.truth.min() < 0:
        return ()
    targets = dataset.targets().T
    if dataset.truth.max() <= 1 and all(piles_up(y, 0) or piles_up(y, 1) for y in targets):
        return (0.0, 1.0)
    return (0.0,) if all(piles_up(y, 0) for y in targets) else ()


def piles_up(values: Array, bound: float) -> bool:
    """Whether many values equal the bound, or clearly more than equal the nearest other value."""
    distance = np.abs(values - bound)
    at_bound = np.count_nonzero(distance == 0)
    beside = np.count_nonzero(distance == distance[distance > 0].min(initial=np.inf))
    return bool(at_bound >= PILE_SHARE * len(values) or at_bound - beside > 3 * np.sqrt(at_bound + beside))


def decision_notices(model: TableModel, config: Config, dataset: Dataset) -> list[Notice]:
    """Say so if a classifier gives every training row the same label."""
    if model.classes is None:
        return []
    for rows in (FIRST_LOOK, LONG_LOOK):
        sample = dataset.inputs.take(slice(None, None, dataset.rows // rows + 1))
        choices = np.unique(model.choices(model.outputs(sample)))
        if len(choices) > 1:
            return []
    labels = labels_of(model)
    parts: list[str | Option] = [f"The model predicts {labels[choices[0]]!r} for every row. "]
    if model.task == "binary":
        parts.append(f"The positive class is {labels[1]!r}, and the threshold is {model.cutoff:.2g}. Check ")
        parts += [Option("positive"), " and ", [*config.changed(*DECISIONS), Option("threshold")][0], "."]
    else:
        parts += ["To favour the other classes, use ", Option("class_weight"), "."]
    return [Notice(*parts, topic="one decision")]


def guess_of(dataset: Dataset, arch: Architecture) -> Array:
    """The one answer for all rows that has the least loss."""
    if arch.loss in ("absolute", "quantile"):
        return np.quantile(
            dataset.targets(), arch.quantile, axis=0, weights=dataset.weight, method="inverted_cdf"
        )
    if dataset.classes is None:
        return np.asarray(np.average(dataset.targets(), axis=0, weights=dataset.weight))
    counts = np.bincount(dataset.truth, dataset.weight, len(dataset.classes)) + 0.01
    return np.asarray(counts / counts.sum())[-dataset.outputs :]
