"""The flags that describe a network, for `parity` and `explain`."""

from typing import Annotated, Any

from keras_dnn.cli.options import panel

option = panel("The network, when no MODEL is given")

Activation = Annotated[
    str | None, option("--activation", "NAME,…", "One for all hidden layers, or one each. Default: relu.")
]
Task = Annotated[
    str | None,
    option("--task", "TASK", "binary (the default for 1 output), multiclass (for more) or regression."),
]
Dtype = Annotated[str | None, option("--dtype", "TYPE", "float64 (the default) or float32.")]
Dropout = Annotated[float | None, option("--dropout", "RATE", "Drop units, on shared masks.")]
BatchNorm = Annotated[bool | None, option("--batch-norm", None, "Normalise the hidden layers.")]
L2 = Annotated[float | None, option("--l2", "FACTOR", "Add this times ΣW² to the cost.")]
Seed = Annotated[int, option("--seed", "N", "For the weights, and for a random example.")]


def layers(default: str) -> Any:
    return option("--layers", "N0,…,NL", f"The widths, from input to output. Default: {default}.")
