"""The causes that we know, in the order of suspicion. A new one is one entry.

Where two changes would each mend a model, the earlier is named. So a root cause, such as unscaled inputs,
stands before what follows from it, such as saturated units.
"""

from collections.abc import Callable
from typing import NamedTuple

from keras_dnn.diagnosis import generalisation as generalising
from keras_dnn.diagnosis import learning_rates as rates
from keras_dnn.diagnosis import scaling, symptoms
from keras_dnn.diagnosis import static_checks as pairing
from keras_dnn.diagnosis.experiments import Attempt
from keras_dnn.diagnosis.setups import Suspicion


class Fault(NamedTuple):
    """`harm` is the share of what can be learnt that the fault must cost, for it to be confirmed.

    Some change speeds up any short training. So it is high where sound models often have the symptom too.
    """

    name: str
    look: Callable[[Attempt], Suspicion | None]
    harm: float
    guess: bool = False  # the symptom says little, so it is dropped at once unless the fix helps


# These need no training to see, and settle what the loss is that all copies are compared by.
MISMATCHES = (
    Fault("missing inputs", pairing.missing_inputs, 0.05),
    Fault("missing targets", pairing.missing_targets, 0.05),
    Fault("extra axes", pairing.extra_axes, 0.05),
    Fault("labels out of range", pairing.labels_out_of_range, 0.05),
    Fault("softmax on one unit", pairing.softmax_on_one_unit, 0.05),
    Fault("wrong loss", pairing.wrong_loss, 0.05),
    Fault("broadcast", pairing.broadcast, 0.05),
    Fault("squashed twice", pairing.squashed_twice, 0.1),
    Fault("never squashed", pairing.never_squashed, 0.1),
    Fault("dropped output", pairing.dropped_output, 0.05),
    Fault("out of reach", pairing.out_of_reach, 0.1),
)
OBSTACLES = (
    Fault("frozen layers", symptoms.frozen, 0.3),
    Fault("unscaled inputs", scaling.unscaled_inputs, 0.08),
    Fault("unscaled targets", scaling.huge_targets, 0.08),
    Fault("unscaled targets", scaling.unscaled_targets, 0.5),
    Fault("equal weights", symptoms.equal_weights, 0.15),
    Fault("spoilt weights", symptoms.spoilt_weights, 0.4),
    Fault("huge weights", symptoms.huge_weights, 0.15),
    Fault("tiny weights", symptoms.tiny_weights, 0.6),
    Fault("two activations", symptoms.two_activations, 0.15),
    Fault("hidden softmax", symptoms.hidden_softmax, 0.3),
    Fault("no nonlinearity", symptoms.no_nonlinearity, 0.15),
    Fault("rate too high", rates.far_too_high, 0.06, guess=True),
    Fault("rate too high", rates.too_high, 0.25, guess=True),
    Fault("heavy penalty", symptoms.heavy_penalty, 0.6, guess=True),
    Fault("heavy dropout", symptoms.heavy_dropout, 0.4),
    Fault("vanishing gradients", symptoms.vanishing_gradients, 0.6),
    Fault("dead units", symptoms.dead_units, 0.4),
    Fault("saturated units", symptoms.saturated_units, 0.4),
    Fault("rate too low", rates.too_low, 0.5, guess=True),
    Fault("no hidden layer", symptoms.no_hidden_layer, 0.8, guess=True),
)
# Each of these is tried alone, on the model with the others mended.
MISUSES = (
    Fault("sorted rows", generalising.sorted_rows, 0.05),
    Fault("unscaled inputs", generalising.at_first(scaling.unscaled_inputs), 0.3),
    Fault("overfitting", generalising.over_fitting, 0.2),
    Fault("too few steps", generalising.too_few_steps, 0.75),
)
