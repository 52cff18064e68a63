"""Score an epoch's parameters on examples that training does not see."""

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.notation import Parameters
from scratch_ref.propagation import forward, losses
from scratch_ref.training.batches import Examples

# The factors on the logits that temperature scaling tries. More would fit closer, and slow each epoch.
INVERSE_TEMPERATURES = (1.0, 0.85, 0.7, 0.55, 0.4)
# Examples in one forward pass. More would be a little faster, but `forward` keeps every layer's values.
BLOCK = 1024


def moving_average(average: Parameters, latest: Parameters, decay: float) -> Parameters:
    """Update the parameters' exponential moving average, which smooths out the noise of the steps."""
    return {name: decay * average[name] + (1 - decay) * latest[name] for name in latest}


def validate(
    arch: Architecture, parameters: Parameters, examples: Examples, calibrate: bool
) -> tuple[float, Parameters]:
    """Return the mean loss and the parameters that reach it, after temperature scaling if `calibrate`.

    A classifier grows over-confident long before it stops getting better at telling the classes apart, so
    its loss rises too early. Scaling the logits down, inside the last layer, lets training go on.
    """
    blocks = (examples.X[:, start : start + BLOCK] for start in range(0, examples.m, BLOCK))
    ZL = np.hstack([forward(arch, parameters, X)[f"Z{arch.L}"] for X in blocks])
    factors = INVERSE_TEMPERATURES if calibrate and arch.task != "regression" else (1.0,)
    mean_losses = [float(losses(arch, factor * ZL, examples.Y, examples.weight).mean()) for factor in factors]
    loss = min(mean_losses)
    factor = factors[mean_losses.index(loss)]
    last_layer = {name: factor * parameters[name] for name in (f"W{arch.L}", f"b{arch.L}")}
    return loss, parameters | last_layer
