"""`fit`: encode a Dataset, train the ensemble's members, and calibrate on the rows that they held out."""

from dataclasses import replace
from itertools import cycle
from time import monotonic

import numpy as np

from keras_dnn.errors import Notice, Option
from keras_dnn.progress import OnProgress
from keras_dnn.tabular.config import DECISIONS, Config, chooses_threshold, unless_auto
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
from keras_dnn.tabular.ensemble.member_training import EncodedDataset, MemberJob
from keras_dnn.tabular.ensemble.rounds import train_in_rounds, train_until
from keras_dnn.tabular.ensemble.warm_start import prepare_warm_start, with_inherited_state
from keras_dnn.tabular.forecasting.detrending import detrend
from keras_dnn.tabular.forecasting.extension import with_history, with_new_rows
from keras_dnn.tabular.inspection.intervals import fit_intervals
from keras_dnn.tabular.inspection.summaries import with_summaries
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

# A member validates on about this many rows at most. More would slow each epoch, and hardly steady its loss.
MAX_VALIDATION_ROWS = 10_000
# This share of targets at exactly 0 makes 0 a bound. A lower one would clip where targets can be negative.
POINT_MASS_SHARE = 0.1
# Rows to look for two different predictions in. The small sample is quick, and usually settles it.
DECISION_SAMPLES = (200, 20_000)
# Higher would adapt to new rows sooner, but a trained member would forget what it knows.
WARM_START_LEARNING_RATE = 0.003


def fit(
    dataset: Dataset,
    config: Config,
    on_progress: OnProgress = None,
    *,
    start: TableModel | None = None,
    baseline: bool = False,
    for_scoring: bool = False,
    intervals: bool = True,
) -> TableModel:
    """Fit the encoder and an ensemble of networks on all the rows of a Dataset.

    `start` is a model whose encoder stays and whose members train on. `baseline` also fits a linear model to
    compare with. `for_scoring` says that the model is only scored, in cross-validation, so its members may
    all hold out the same rows. `intervals` fits a regression's prediction intervals on the held-out rows.
    """
    config.check_target(dataset)
    if start and start.encoder.history:
        model = with_new_rows(start, start.encoder.history, dataset)
        return with_inherited_state(start, replace(model, fingerprint=dataset.fingerprint), dataset)
    if dataset.panel:
        model = _fit_forecaster(dataset, config, on_progress, for_scoring)
    else:
        model = _fit_ensemble(dataset, config, on_progress, start, baseline, for_scoring, intervals)
    return model if for_scoring else with_summaries(model, dataset, config)


def _fit_forecaster(
    dataset: Dataset, config: Config, on_progress: OnProgress, for_scoring: bool
) -> TableModel:
    """Fit the members to the detrended series, and then smooth and extend what they leave."""
    detrended, decomposition = detrend(dataset)
    robust = replace(config, loss=unless_auto(config.loss, "huber"))  # since a series has spikes
    model = _fit_ensemble(detrended, robust, on_progress, None, False, for_scoring, False)
    outputs = model.apply(model.members_and_linear_part, dataset.inputs, 1)[:, 0]
    return replace(
        with_history(model, decomposition, outputs),
        bounds=_prediction_bounds(dataset, config),
        constant_prediction=(float(dataset.y.mean()),),
    )


def _fit_ensemble(
    dataset: Dataset,
    config: Config,
    on_progress: OnProgress,
    start: TableModel | None,
    baseline: bool,
    for_scoring: bool,
    intervals: bool,
) -> TableModel:
    """Encode the rows, train the members, calibrate them, and add the linear part."""
    begun = monotonic()
    random = config.random()
    defaults = Defaults(config, dataset.rows, for_scoring)

    # Encode the rows, and plan each member's training.
    if start is None:
        encoding = fit_encoder(dataset, config, random)
        trend = encoding.trend
        trend_values = trend_at(trend, encoding.encoder, encoding.numbers)
        encoded = EncodedDataset(
            dataset, encoding.encoder, encoding.numbers, config.dtype, config.loss, trend_values
        )
        validation_rows = _validation_rows(defaults, dataset, random)
        jobs = _new_jobs(defaults, encoding, encoded, validation_rows, random)
        offsets = None
    else:
        encoded, members, trend, offsets = prepare_warm_start(start, dataset, config, random)
        validation_rows = _validation_rows(defaults, dataset, random)
        jobs = _warm_start_jobs(defaults, members, encoded, validation_rows, random)

    # Train the baseline and the members.
    arch = jobs[0].arch
    linear_baseline = fit_baseline(dataset, encoded, trend, arch, random) if baseline else None
    if config.seconds:
        round_size = len(jobs) if start else len(defaults.styles)  # a warm start keeps all its members
        results = train_until(begun + config.seconds, jobs, round_size, encoded, defaults, on_progress)
    else:
        results = train_in_rounds(jobs, encoded, defaults, on_progress)

    # Weight and calibrate the members on the rows that they held out.
    if defaults.shares_folds and len(validation_rows[0]):
        results = weight_members(results, len(defaults.styles), encoded)
        if dataset.classes is not None:
            results = temperature_scaling(results, encoded)
    threshold = float(config.threshold)
    if chooses_threshold(config.parameters):
        threshold = choose_threshold(config, out_of_fold(results, encoded))
    weights_by_class = class_weights(config.class_weight, dataset).tolist() if config.class_weight else ()

    model = TableModel(
        encoded.encoder,
        tuple(result.member.rescaled(encoded.shift, encoded.spread) for result in results),
        dataset.classes,
        dataset.target,
        bounds=_prediction_bounds(dataset, config),
        threshold=threshold,
        class_weights=tuple(weights_by_class),
        histories=tuple(result.history for result in results),
        baseline=linear_baseline,
        constant_prediction=tuple(_best_constant(dataset, arch).tolist()),
        split=dataset.split,
        fingerprint=dataset.fingerprint,
        spellings=spellings_of(dataset),
    )
    if start:
        model = with_inherited_state(start, model, dataset)
    elif config.subject_offsets:
        offsets = subject_offsets(model, dataset)
    if intervals and dataset.task == "regression":
        model = replace(model, conformal=fit_intervals(model, out_of_fold(results, encoded)))

    # Add the linear layer beside the members: a trend, slopes beyond the training range, and subject offsets.
    return with_linear_part(model, trend, edge_slopes(model, encoded, trend, random), offsets)


def _validation_rows(defaults: Defaults, dataset: Dataset, random: np.random.Generator) -> list[Array]:
    """Choose the rows that each member holds out for early stopping, or none if that is off."""
    count = FOLDS if dataset.split.kind == "time" else defaults.folds
    fold_of_row = assign_folds(dataset, random, max(count, dataset.rows // MAX_VALIDATION_ROWS))
    if not defaults.early_stopping:
        return [np.empty(0, np.intp)] * defaults.most_members
    folds = [np.flatnonzero(fold_of_row == k) for k in range(count)]
    return [folds[defaults.fold_of(member) % count] for member in range(defaults.most_members)]


def _new_jobs(
    defaults: Defaults,
    encoding: Encoding,
    encoded: EncodedDataset,
    validation_rows: list[Array],
    random: np.random.Generator,
) -> list[MemberJob]:
    """Plan the training of new members, which take turns in style."""
    dataset = encoded.dataset
    step = dataset.rows * encoding.encoder.width // SAMPLE_CELLS + 1
    sample = encoded.matrix(np.arange(0, dataset.rows, step))
    # A forecast breaks the correlations among a calendar's columns, and whitening would magnify that.
    may_whiten = dataset.split.kind != "time"
    scalings = {
        style: input_scaling_for(style, defaults.config, encoding, sample, may_whiten)
        for style in defaults.styles
    }
    seeds = random.integers(2**31, size=defaults.most_members).tolist()
    jobs = []
    for style, seed, rows in zip(cycle(defaults.styles), seeds, validation_rows):
        scaling = scalings[style]
        if encoding.encoder.monotone_columns:
            style = style.monotone()
        arch = defaults.architecture(style, len(scaling.gains), dataset.n_outputs, dataset.task)
        settings = defaults.settings(style.learning_rate, arch)
        jobs.append(MemberJob(arch, settings, style.initializer, seed, scaling, rows))
    return jobs


def _warm_start_jobs(
    defaults: Defaults,
    members: list[Member],
    encoded: EncodedDataset,
    validation_rows: list[Array],
    random: np.random.Generator,
) -> list[MemberJob]:
    """Plan the further training of trained members, from their weights."""
    unscaled = InputScaling(np.ones(encoded.encoder.width))  # their own scaling is already in their weights
    jobs = []
    for member, rows in zip(members, validation_rows, strict=True):
        # A saved member predicts in the target's units, but trains on the standardised target.
        member = member.rescaled(-encoded.shift / encoded.target_scale, 1 / encoded.target_scale)
        settings = defaults.settings(WARM_START_LEARNING_RATE, member.arch)
        seed = int(random.integers(2**31))
        jobs.append(MemberJob(member.arch, settings, member.parameters, seed, unscaled, rows))
    return jobs


def _prediction_bounds(dataset: Dataset, config: Config) -> tuple[float, ...]:
    """Bound the predictions at 0, or at 0 and 1, if the targets pile up there as claims or shares do."""
    if dataset.classes is not None or config.is_linear or not config.clip or dataset.y.min() < 0:
        return ()
    targets = dataset.targets().T
    if dataset.y.max() <= 1 and all(_has_point_mass(y, 0) or _has_point_mass(y, 1) for y in targets):
        return (0.0, 1.0)
    if all(_has_point_mass(y, 0) for y in targets):
        return (0.0,)
    return ()


def _has_point_mass(values: Array, bound: float) -> bool:
    """Test whether many values equal the bound, or clearly more than equal the nearest other value."""
    distance = np.abs(values - bound)
    at_bound = np.count_nonzero(distance == 0)
    at_nearest = np.count_nonzero(distance == distance[distance > 0].min(initial=np.inf))
    standard_error = np.sqrt(at_bound + at_nearest)  # of the difference of two Poisson counts
    return bool(at_bound >= POINT_MASS_SHARE * len(values) or at_bound - at_nearest > 3 * standard_error)


def _best_constant(dataset: Dataset, arch: Architecture) -> Array:
    """Compute the constant prediction with the least loss: a quantile, the mean, or the class shares."""
    if arch.loss in ("absolute", "quantile"):
        return np.quantile(
            dataset.targets(), arch.quantile, axis=0, weights=dataset.weight, method="inverted_cdf"
        )
    if dataset.classes is None:
        return np.average(dataset.targets(), axis=0, weights=dataset.weight)
    # A class that these rows lack keeps a small share, or its log loss would be infinite.
    counts = np.bincount(dataset.y, dataset.weight, len(dataset.classes)) + 0.01
    shares = counts / counts.sum()
    return shares[1:] if dataset.task == "binary" else shares


def direction_notices(config: Config, dataset: Dataset) -> list[Notice]:
    """Say which class the monotone columns refer to, if scikit-learn's estimators would take the other."""
    classes = dataset.classes
    if classes is None or not config.directions(dataset):
        return []
    if config.positive is not None or classes[0] < classes[1]:
        return []
    other, positive = classes.tolist()
    text = f"The monotone directions are those of the probability of {positive!r}, the positive class. "
    return [Notice(text, "To refer to the other, use ", Option("positive", other), ".", topic="direction")]


def single_class_notices(model: TableModel, config: Config, dataset: Dataset) -> list[Notice]:
    """Say so if a classifier predicts the same class for every training row."""
    if model.classes is None:
        return []
    for size in DECISION_SAMPLES:
        sample = dataset.inputs.take(slice(None, None, dataset.rows // size + 1))
        predicted = np.unique(model.class_indices(model.outputs(sample)))
        if len(predicted) > 1:
            return []
    labels = labels_of(model)
    text = f"The model predicts {labels[predicted[0]]!r} for every row. "
    remedy: list[str | Option] = ["To favour the other classes, use ", Option("class_weight")]
    if model.task == "binary":
        text += f"The positive class is {labels[1]!r}, and the threshold is {model.decision_threshold:.2g}. "
        given = config.changed(*DECISIONS) or [Option("threshold")]
        remedy = ["Check ", Option("positive"), " and ", given[0]]
    return [Notice(text, *remedy, ".", topic="single class")]
