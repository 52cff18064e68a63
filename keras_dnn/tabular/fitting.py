"""From a Dataset to a model: encode, train the members, and calibrate on the rows that they held out."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from keras_dnn.errors import InputError, Option
from keras_dnn.progress import OnProgress, stages
from keras_dnn.tabular.baseline import fit_baseline
from keras_dnn.tabular.calibration import (
    choose_threshold,
    fit_margins,
    out_of_fold,
    sharpened,
    weighted,
)
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.encoding.learning import Encoding, learn_encoding
from keras_dnn.tabular.encoding.survey import SAMPLE_CELLS
from keras_dnn.tabular.labels import class_weights, spellings_of
from keras_dnn.tabular.lenses import Lens, lens_for
from keras_dnn.tabular.linear_part import with_linear_part
from keras_dnn.tabular.members import Encoded, Job, Trained, train_members
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.recipe import Recipe
from keras_dnn.tabular.splitting import FOLDS, deal
from scratch_ref import Architecture
from scratch_ref.notation import Array

FOLD_ROWS = 10_000  # a member validates on about this many rows at most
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
    random, recipe = config.random(), Recipe(config, dataset.rows, for_scoring)
    if start is None:
        encoding = learn_encoding(dataset, config, random)
        encoded = Encoded(dataset, encoding.encoder, encoding.numbers, config.dtype, config.loss)
        jobs = new_jobs(recipe, encoding, encoded, random)
    else:
        encoder = replace(start.encoder, edges=(), subject=None)
        numbers = encoder.to_numbers(dataset.inputs)
        encoded = Encoded(dataset, encoder, numbers, config.dtype, start.members[0].arch.loss)
        jobs = further_jobs(recipe, start, encoded, random)
    linear = fit_baseline(encoded, jobs[0].arch, random) if baseline else None
    results = train_in_turn(recipe, jobs, encoded, on_progress)

    if recipe.in_rounds and len(jobs[0].validation_rows):
        results = weighted(results, len(recipe.styles), encoded)
        results = results if dataset.classes is None else sharpened(results, encoded)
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
        spellings=(start.spellings if start else {}) | spellings_of(dataset),
    )
    held_out = out_of_fold(results, encoded)
    model = replace(model, threshold=choose_threshold(config, held_out))
    if not for_scoring:
        model = replace(model, margins=fit_margins(model, held_out))
    return with_linear_part(model, encoded, random)


def check_target(dataset: Dataset, config: Config) -> None:
    config.check_task(dataset.task, 0 if dataset.classes is None else len(dataset.classes))
    if config.loss == "poisson" and (dataset.truth.min() < 0 or not dataset.targets().any(axis=0).all()):
        raise InputError(Option("loss", "poisson"), " needs a target that is never negative, and not all 0.")


def new_jobs(recipe: Recipe, encoding: Encoding, encoded: Encoded, random: np.random.Generator) -> list[Job]:
    dataset, folds, jobs = encoded.dataset, validation_folds(recipe, encoded.dataset, random), []
    sample = encoded.matrix(
        np.arange(0, dataset.rows, dataset.rows * encoding.encoder.width // SAMPLE_CELLS + 1)
    )
    lenses = {style: lens_for(style, recipe.config, encoding, sample) for style in recipe.styles}
    for k, seed in enumerate(random.integers(2**31, size=recipe.members).tolist()):
        style = recipe.styles[k % len(recipe.styles)]
        arch = recipe.architecture(style, len(lenses[style].gains), dataset.outputs, dataset.task)
        settings, fold = recipe.settings(style.learning_rate, arch), folds[k]
        jobs.append(Job(arch, settings, style.initializer, seed, lenses[style], fold))
    return jobs


def further_jobs(
    recipe: Recipe, start: TableModel, encoded: Encoded, random: np.random.Generator
) -> list[Job]:
    folds, width, jobs = validation_folds(recipe, encoded.dataset, random), encoded.encoder.width, []
    for k, member in enumerate(start.members):
        arch, parameters, _ = member.rescaled(-encoded.shift / encoded.unit, 1 / encoded.unit)
        arch = replace(arch, layer_sizes=(width, *arch.layer_sizes[1:]))
        settings, seed = recipe.settings(GOING_ON_RATE, arch), int(random.integers(2**31))
        parameters = parameters | {"W1": parameters["W1"][:, :width]}
        jobs.append(Job(arch, settings, parameters, seed, Lens(np.ones(width)), folds[k]))
    return jobs


def train_in_turn(
    recipe: Recipe, jobs: list[Job], encoded: Encoded, on_progress: OnProgress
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


def validation_folds(recipe: Recipe, dataset: Dataset, random: np.random.Generator) -> list[Array]:
    """The rows that each member validates on."""
    count = FOLDS if dataset.split.kind == "time" else recipe.folds
    fold = deal(dataset, random, max(count, dataset.rows // FOLD_ROWS))
    rows = [np.flatnonzero((fold == k) & recipe.early_stopping) for k in range(count)]
    return [rows[recipe.fold_of(member) % count] for member in range(recipe.members)]


def bounds_of(dataset: Dataset, config: Config) -> tuple[float, ...]:
    """An amount is never negative, and a share never above 1."""
    if dataset.classes is not None or config.is_linear or dataset.truth.min() < 0:
        return ()
    return (0.0, 1.0) if dataset.truth.max() <= 1 else (0.0,)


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
