"""An L-layer dense network by hand, in NumPy. Start reading at `plain.py`, and go on to `propagation.py`.

Examples are columns: X is (n0, m), Wl is (nl, n(l-1)) and bl is (nl, 1).
"""

from scratch_ref.architecture import Architecture
from scratch_ref.dropout import dropout_masks
from scratch_ref.gradient_check import gradient_check, numerical_gradients
from scratch_ref.initializers import initialize
from scratch_ref.propagation import backward, cost, forward, predict, trace
from scratch_ref.training.batches import Examples, ExampleSource
from scratch_ref.training.loop import DivergedError, History, train
from scratch_ref.training.settings import Settings

__all__ = [
    "Architecture",
    "DivergedError",
    "ExampleSource",
    "Examples",
    "History",
    "Settings",
    "backward",
    "cost",
    "dropout_masks",
    "forward",
    "gradient_check",
    "initialize",
    "numerical_gradients",
    "predict",
    "trace",
    "train",
]
