"""The tables that a terminal and a notebook both show, as headers and rows of text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_dnn.diagnosis.results import LayerReport
    from keras_dnn.parity.comparison import TensorComparison

Listing = tuple[list[str], list[list[str]]]

TENSOR_TABLE_NOTE = "Error and allowance are shares of the tensor's largest magnitude."


def tensor_table(rows: Iterable["TensorComparison"]) -> Listing:
    """List each compared tensor with its error, its allowance and whether it agrees."""
    cells = []
    for row in rows:
        shape = " × ".join(map(str, row.shape)) or "scalar"
        result = "ok" if row.passed else "DIFFERS"
        if row.on_floor:
            result = "rounding"
        cells.append([row.name, shape, *_format(".1e", row.error, row.allowance), result])
    return ["Tensor", "Shape", "Error", "Allowance", "Result"], cells


def layer_table(layers: Iterable["LayerReport"]) -> Listing:
    """List what `diagnose` measured in each layer."""
    cells = []
    for layer in layers:
        sizes = _format(".2g", layer.output_size, layer.gradient_size, layer.moved)
        cells.append([layer.name, layer.activation or "", *sizes])
    return ["Layer", "Activation", "Output size", "Gradient size", "Weights moved"], cells


def _format(form: str, *numbers: float | None) -> list[str]:
    return ["" if number is None else format(number, form) for number in numbers]
