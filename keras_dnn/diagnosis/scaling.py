"""Inputs and targets that are far from the size that initializers and learning rates are made for."""

from dataclasses import replace

import numpy as np

from keras_dnn.diagnosis.experiments import Attempt
from keras_dnn.diagnosis.setups import Fix, Head, Setup, Suspicion, Values
from keras_dnn.diagnosis.static_checks import FLOORS, each_head
from keras_dnn.diagnosis.symptoms import by_unit, rms

SMALL, LARGE, HUGE = 0.02, 10, 1000  # for the size of the largest column
LOOKUPS = ("Embedding", "IntegerLookup", "CategoryEncoding", "Hashing")  # their inputs are names, not amounts
NEED_POSITIVE_TARGETS = ("percentage", "logarithmic", "poisson")


def size_of(values: Values) -> float:
    return float(rms(by_unit(values), axis=0).max())


def moments(values: Values) -> tuple[Values, Values]:
    columns = by_unit(values[:: max(1, len(values) // 20_000)])
    deviation = np.nanstd(columns, axis=0, dtype=float)
    return np.nanmean(columns, axis=0, dtype=float), np.where(deviation > 0, deviation, 1)


def unscaled_inputs(trial: Attempt) -> Suspicion | None:
    setup, readings = trial.setup, trial.at_start
    # A Normalization or Rescaling layer may see to the scale before any weights meet it.
    met = [size_of(reading.received) for i, reading in readings.items() if setup.layers[i].has_kernel]
    ids = [reading.received.ravel() for i, reading in readings.items() if setup.layers[i].kind in LOOKUPS]

    def is_unscaled(sample: Values) -> bool:
        if sample.dtype == object or any(np.array_equal(known, sample.ravel()) for known in ids):
            return False
        size = size_of(sample)
        return any(min(size, reached) > LARGE or max(size, reached) < SMALL for reached in met)

    odd = {number: X for number, X in enumerate(setup.X) if is_unscaled(X[setup.sample])}
    if not odd:
        return None
    first, *others = odd.values()
    low, high = min(X.min() for X in odd.values()), max(X.max() for X in odd.values())
    bright = np.mean(first[setup.sample].max(axis=0) > high / 2)  # in a table, few columns share a range
    pixels = not others and low >= 0 and high <= 255 and first[0].size >= 64 and bright > 0.3
    axes = 0 if first.ndim <= 2 else tuple(range(first.ndim - 1))
    line = f"X = X / {high:.4g}" if pixels else f"X = (X - X.mean({axes})) / (X.std({axes}) + 1e-12)"

    def scaled(X: Values) -> Values:
        mean, deviation = (0, high) if pixels else moments(X)
        return np.asarray((X - mean) / deviation, X.dtype)

    fix = Fix(line, lambda s: replace(s, X=tuple(scaled(X) if n in odd else X for n, X in enumerate(s.X))))
    return Suspicion(not_scaled("inputs", low, high), [fix])


def not_scaled(what: str, low: float, high: float) -> str:
    return f"The {what} are not scaled: they run from {low:.4g} to {high:.4g}, where a size near 1 is best."


@each_head
def unscaled_targets(setup: Setup, head: Head) -> Suspicion | None:
    y = head.y[setup.held]
    if head.loss.family != "stock" or any(word in head.loss.name for word in NEED_POSITIVE_TARGETS):
        return None
    if SMALL <= size_of(y) <= LARGE:
        return None
    (mean, scale), floored = moments(head.y), setup.activation(head) in FLOORS
    line = "y = (y - y.mean(0)) / y.std(0)" + ", with a linear output" * floored

    def change(setup: Setup) -> Setup:
        y = ((setup.heads[head.number].y - mean) / scale).astype("float32")
        setup = setup.with_head(head, y=y, mean=mean, scale=scale)
        return setup.with_layers([head.last], activation="linear") if floored else setup

    seen = not_scaled("targets", np.nanmin(head.y), np.nanmax(head.y))
    return Suspicion(seen, [Fix(line, change)], slow=SMALL <= size_of(y) <= HUGE)


def huge_targets(trial: Attempt) -> Suspicion | None:
    """Many a sound model predicts targets in the tens or hundreds. Hardly any does in the thousands."""
    suspicion = unscaled_targets(trial)
    return suspicion if suspicion and not suspicion.slow else None
