"""`keras-dnn parity`: NumPy against Keras, tensor by tensor."""

from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import TYPE_CHECKING, Annotated

import typer

from keras_dnn.cli.console import DIFFERENT, print_json, print_table, say
from keras_dnn.cli.options import NETWORK, RAW_TABLE, Flag, JsonFlag, Keywords, given, refuse, takes
from keras_dnn.report import listings

if TYPE_CHECKING:
    from keras_dnn.parity.comparison import Comparison, TensorComparison

DEFAULT_LAYERS = (3, 5, 5, 3, 1)
DESIGN = NETWORK.plus(
    loss=Flag(str, "NAME", "For regression: squared, absolute, huber, poisson or quantile.", str.lower),
    quantile=Flag(float, "SHARE", "The quantile for --loss quantile. Default: 0.5."),
)


@takes(design=DESIGN, reading=RAW_TABLE)
def parity(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="A model from train, or any dense model as .keras or .h5."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run MODEL on this table, instead of on random rows.")
    ] = None,
    examples: Annotated[
        int | None,
        typer.Option(metavar="M", help="The number of rows. Default: 16, or up to 1,000 with --data."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed for random weights and rows.")] = 0,
    as_json: JsonFlag = False,
    *,
    design: Keywords,
    reading: Keywords,
) -> None:
    """Run one network through NumPy and through Keras, and compare every tensor."""
    if data is None:
        refuse(reading, "applies only together with --data FILE")

    if model is not None:
        refuse(design, "does not apply to a MODEL, which has its own architecture")
        from keras_dnn.interop.model_parity import compare_model

        title = model
        comparison = compare_model(model, data, examples=examples, seed=seed, **reading)
    else:
        refuse(given(data=data), "needs a MODEL to feed")
        from keras_dnn.parity.networks import compare_network, infer_architecture

        dtype = design.pop("dtype", None)
        if design.get("loss") != "quantile":
            refuse(given(quantile=design.get("quantile")), "applies only to the quantile loss")
        arch = infer_architecture(design.pop("layer_sizes", DEFAULT_LAYERS), **design)
        comparison = compare_network(arch, seed=seed, **given(dtype=dtype, examples=examples))
        sizes = "-".join(map(str, arch.layer_sizes))
        activations = dict.fromkeys(arch.activations)  # each name once
        loss = [f"{arch.loss} loss"] if "loss" in design else []
        title = ", ".join([sizes, *activations, arch.task, *loss, dtype or "float64"])

    if as_json:
        print_json(comparison.to_dict())
    else:
        print_comparison(title, comparison)
    raise typer.Exit(0 if comparison.passed else DIFFERENT)


def print_comparison(title: str, comparison: "Comparison") -> None:
    """Print the table of tensors and the verdict. An ensemble gets one row for each member."""
    say(f"NumPy (ours) against Keras (theirs): {title}\n")
    is_ensemble = comparison[0].name.startswith("member")
    shown = worst_of_each_member(comparison) if is_ensemble else comparison
    print_table(*listings.tensor_table(shown))
    say(f"\n{listings.TENSOR_TABLE_NOTE}")
    if len(shown) < len(comparison):
        say("Only each member's worst tensor is shown. --json lists them all.")
    say(comparison.verdict, style="green" if comparison.passed else "red")


def worst_of_each_member(comparison: "Comparison") -> Sequence["TensorComparison"]:
    """Return each member's first tensor that differs or, if none does, the one with the largest error."""
    members = groupby(comparison, lambda row: row.name.partition("_")[0])
    return [max(rows, key=lambda row: (row.error or 0) if row.passed else inf) for _, rows in members]
