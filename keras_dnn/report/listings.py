"""The tables that a terminal and a notebook both show, as headers and rows of text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_dnn.diagnosis.results import LayerReport
    from keras_dnn.parity.comparison import Row

Listing = tuple[list[str], list[list[str]]]

SHARES = "Error and allowance are shares of the tensor's largest magnitude."


def of_tensors(rows: Iterable["Row"]) -> Listing:
    return ["Tensor", "Shape", "Error", "Allowance", "Result"], [
        [
            row.name,
            " × ".join(map(str, row.shape)) or "scalar",
            *_written(".1e", row.error, row.allowance),
            "rounding" if row.on_floor else "ok" if row.passed else "DIFFERS",
        ]
        for row in rows
    ]


def of_layers(layers: Iterable["LayerReport"]) -> Listing:
    return ["Layer", "Activation", "Output size", "Gradient size", "Weights moved"], [
        [one.name, one.activation or "", *_written(".2g", one.output_size, one.gradient_size, one.moved)]
        for one in layers
    ]


def _written(form: str, *numbers: float | None) -> list[str]:
    return ["" if number is None else format(number, form) for number in numbers]
