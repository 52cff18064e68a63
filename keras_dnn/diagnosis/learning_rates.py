"""Detect a learning rate that is too high or too low, from the learning curve and how far weights move."""

from dataclasses import replace
from functools import partial

import numpy as np

from keras_dnn.diagnosis.common_loss import STUCK_SKILL
from keras_dnn.diagnosis.experiments import TrainingExperiment
from keras_dnn.diagnosis.layer_checks import dead_shares, describe_dead
from keras_dnn.diagnosis.setups import Fix, Symptom
from keras_dnn.interop.cloning import ModelCloner

LOWER_RATES = (0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
HIGHER_RATES = (1e-3, 0.01, 0.1, 1.0)
# A new rate differs from the user's by at least this factor. A closer one would cost a run and show little.
MIN_FACTOR = 2.5
# From this rate up, a model that learns little may only need more steps, so it must fail a longer run too.
LOWEST_USUAL_RATE = 5e-4


def set_rate(cloner: ModelCloner, rate: float) -> Fix:
    """Make the fix that sets the learning rate."""
    if cloner.schedule:
        line = f"a schedule that peaks at {rate:g}"
    else:
        line = f"{type(cloner.optimizer).__name__}(learning_rate={rate:g})"
    return Fix(line, partial(replace, learning_rate=rate))


def too_high(experiment: TrainingExperiment) -> Symptom | None:
    """Detect a loss that diverges or oscillates, or weights that move by more than twice their norm."""
    run = experiment.run
    cloner = experiment.trainer.cloner
    rate = experiment.setup.learning_rate
    if run is None or rate != cloner.rate:  # another fix has changed the rate already
        return None
    if run.diverged:
        sign = "the loss becomes NaN"
    elif run.rebound.max() > 0.05 * experiment.trainer.common_loss.span:
        sign = "the training loss jumps up as well as down"
    elif run.most_moved > 2:
        sign = f"the updates move the weights by {run.most_moved:.3g} times their size"
    else:
        return None
    if dead := dead_shares(experiment.setup, experiment.layers_at_end):
        sign += f", and up to {describe_dead(dead)} end up dead"

    highest_usual = 0.1 if type(cloner.optimizer).__name__ == "SGD" else 0.01
    highest = min(rate / MIN_FACTOR, highest_usual)
    fixes = [set_rate(cloner, lower) for lower in LOWER_RATES if lower <= highest]
    return Symptom(f"The learning rate of {rate:.3g} is too high: {sign}.", fixes[:6])


def far_too_high(experiment: TrainingExperiment) -> Symptom | None:
    """Detect weights that move by over 20 times their norm, which no sound training does."""
    if experiment.run and experiment.run.most_moved > 20:
        return too_high(experiment)
    return None


def too_low(experiment: TrainingExperiment) -> Symptom | None:
    """Detect weights that would hardly move, or learn little, even in the user's whole training."""
    run = experiment.run
    cloner = experiment.trainer.cloner
    rate = experiment.setup.learning_rate
    if run is None or run.diverged or not run.moved or rate != cloner.rate:
        return None
    # Extrapolate from our steps to the user's: the weights as in a random walk, and the skill linearly.
    times_longer = experiment.trainer.planned_steps / experiment.setup.steps
    will_move = run.most_moved * np.sqrt(times_longer) > 0.15
    will_learn = experiment.skill > STUCK_SKILL / times_longer
    if will_move and (will_learn or run.most_moved > 1):
        return None
    seen = (
        f"The learning rate of {rate:.3g} is too low: in {experiment.setup.steps:,} steps no layer's weights "
        f"move by more than {100 * run.most_moved:.2g}% of their size."
    )
    fixes = [set_rate(cloner, higher) for higher in HIGHER_RATES if higher > MIN_FACTOR * rate]
    return Symptom(seen, fixes, may_be_slow=rate >= LOWEST_USUAL_RATE)
