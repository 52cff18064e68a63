"""The explanation as one page: where each unit and weight is drawn, and what each step lights up."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from keras_dnn.report.pages import render
from keras_dnn.report.scores import rounding_like
from keras_dnn.teaching.explanation import LAYER_HEADERS, Explanation
from keras_dnn.teaching.steps import largest
from keras_dnn.teaching.terms import unit
from scratch_ref.notation import Array, split

DRAWN_IN_FULL, DRAWN_OF_MANY = 10, 7
COLUMN, ROW, TOP, LEAST_WIDTH = 92, 50, 38, 360  # in the drawing's own pixels


class UnitPosition(NamedTuple):
    unit: int
    x: float
    y: float
    label: str  # of an input or a class
    off: bool  # a ReLU at 0
    values: dict[str, tuple[str, float]]  # for each tensor: the number, and its share of the layer's largest


def explain_page(explanation: Explanation) -> str:
    """One self-contained HTML page."""
    example = explanation.example
    drawn = [drawn_units(explanation, l) for l in range(example.arch.L + 1)]
    rows = max(map(len, drawn))
    columns = [nodes(explanation, l, units, rows) for l, units in enumerate(drawn)]
    largest_effect = max(map(abs, example.reasons.values()), default=0) or 1
    return render(
        "explain.html",
        explanation=explanation,
        example=example,
        layer_headers=LAYER_HEADERS,
        columns=columns,
        edges=[
            edges(example.parameters[f"W{l}"], *pair) for l, pair in enumerate(pairwise(columns), start=1)
        ],
        units={(l, i): unit(explanation, l, i) for l in range(1, len(drawn)) for i in drawn[l]},
        largest_effect=largest_effect,
        effect_text=rounding_like(largest_effect),
        width=column_width(example.arch.L) * len(columns),
        height=TOP + ROW * rows + 24,
        focus=[focus(step.name, example.arch.L) for step in explanation.steps],
    )


def column_width(L: int) -> int:
    return max(COLUMN, LEAST_WIDTH // (L + 1))


def drawn_units(explanation: Explanation, l: int) -> list[int]:
    """Of a wide layer, the most active units, and in the output always the true class."""
    example = explanation.example
    if not l and example.leading_inputs and len(example.X) > DRAWN_IN_FULL:
        return example.leading_inputs[:DRAWN_OF_MANY]
    activity = explanation.numpy.get(f"A{l}", example.X)
    if l == example.arch.L and example.classes and example.Y is not None:
        activity = activity + example.Y
    return largest(activity, len(activity) if len(activity) <= DRAWN_IN_FULL else DRAWN_OF_MANY)


def nodes(explanation: Explanation, l: int, units: list[int], rows: int) -> list[UnitPosition]:
    example = explanation.example
    names = [
        name for name in (f"{s}{l}" for s in ("U", "Z", "A", "dA", "dZ", "dU")) if name in explanation.numpy
    ]
    tensors = {name: explanation.numpy[name][:, 0] for name in names} or {"X": example.X[:, 0]}
    outputs = example.classes[-example.arch.layer_sizes[-1] :]  # one binary unit is the positive class
    outputs = [f"class {label}" if label.isdigit() else label for label in outputs]
    labels = {
        0: example.columns if len(units) < len(example.X) and example.columns else example.inputs,
        example.arch.L: outputs,
    }.get(l)
    is_relu = 0 < l < example.arch.L and example.arch.activations[l - 1] == "relu"
    return [
        UnitPosition(
            i,
            column_width(example.arch.L) * (l + 0.5),
            TOP + ROW * (position + (rows - len(units) + 1) / 2),
            labels[i] if labels else "",
            is_relu and not tensors[f"A{l}"][i],
            {name: (short(v[i]), round(v[i] / (np.abs(v).max() or 1), 2)) for name, v in tensors.items()},
        )
        for position, i in enumerate(units)
    ]


def edges(
    W: Array, sources: list[UnitPosition], targets: list[UnitPosition]
) -> list[tuple[UnitPosition, UnitPosition, float]]:
    """Each drawn weight, as a share of the largest of them."""
    scale = np.abs(W[np.ix_([t.unit for t in targets], [s.unit for s in sources])]).max() or 1
    return [(s, t, W[t.unit, s.unit] / scale) for s in sources for t in targets]


def focus(name: str, L: int) -> tuple[int, list[int]]:
    """The layer that a step is about, and the layers whose weights take part in it."""
    symbol, l = split(name)
    if name == "update":
        return 1, list(range(1, L + 1))
    if name in ("decision", "J"):
        return L, []
    return l, {"U": [l], "Z": [l], "dW": [l], "dA": [l + 1]}.get(symbol, [])


def short(value: float) -> str:
    """A number that fits inside a unit's circle."""
    if 0.005 <= abs(value) < 9.995:
        return f"{value:.2f}"
    if 9.995 <= abs(value) < 9999:
        return f"{value:.0f}"
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e") if value else "0"
