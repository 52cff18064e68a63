"""A learning rate that is too high or too low, seen in the size of the updates and in the loss's course."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from keras_dnn.diagnosis.common_loss import STUCK
from keras_dnn.diagnosis.experiments import Attempt
from keras_dnn.diagnosis.setups import Fix, Suspicion
from keras_dnn.diagnosis.symptoms import dead_shares, names

RATES = [10.0**power for power in range(0, -9, -1)]
LOWEST_USUAL_RATE = 5e-4


def fixes(trial: Attempt, rates: Iterable[float]) -> list[Fix]:
    cloner = trial.lab.cloner

    def fix(rate: float) -> Fix:
        line = f"{type(cloner.optimizer).__name__}(learning_rate={rate:g})"
        line = f"a schedule that peaks at {rate:g}" if cloner.schedule else line
        return Fix(line, lambda setup: replace(setup, rate=rate))

    return [fix(rate) for rate in rates]


def too_high(trial: Attempt) -> Suspicion | None:
    run, rate = trial.run, trial.setup.rate
    if run is None or rate != trial.lab.given.rate:
        return None
    moved = max(run.moved.values(), default=0)
    if run.diverged:
        sign = "the loss becomes NaN"
    elif run.rebound.max() > 0.05 * trial.lab.yardstick.span:
        sign = "the training loss jumps up as well as down"
    elif moved > 2:
        sign = f"the updates move the weights by {moved:.3g} times their size"
    else:
        return None
    if dead := dead_shares(trial.setup, trial.at_end):
        sign += f", and up to {max(dead.values()):.0%} of the ReLU units of {names(dead)} end up dead"
    highest = min(rate / 2.5, 0.1 if type(trial.lab.cloner.optimizer).__name__ == "SGD" else 0.01)
    lower = [candidate for candidate in RATES if candidate <= highest][:6]
    return Suspicion(f"The learning rate of {rate:.3g} is too high: {sign}.", fixes(trial, lower))


def far_too_high(trial: Attempt) -> Suspicion | None:
    """No sound training throws its weights this far, so a smaller gain confirms it."""
    thrown = trial.run and max(trial.run.moved.values(), default=0) > 20
    return too_high(trial) if thrown else None


def too_low(trial: Attempt) -> Suspicion | None:
    run, rate, steps = trial.run, trial.setup.rate, trial.setup.steps
    if run is None or run.diverged or not run.moved or rate != trial.lab.given.rate:
        return None
    moved, longer = max(run.moved.values()), trial.lab.planned / steps  # the user's training, against ours
    if moved * np.sqrt(longer) > 0.15 and (trial.gain > STUCK / longer or moved > 1):
        return None
    seen = (
        f"The learning rate of {rate:.3g} is too low: in {steps:,} steps no layer's weights move by more "
        f"than {100 * moved:.2g}% of their size."
    )
    higher = [candidate for candidate in RATES[3::-1] if candidate > 2.5 * rate]
    return Suspicion(seen, fixes(trial, higher), slow=rate >= LOWEST_USUAL_RATE)
