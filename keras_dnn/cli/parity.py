"""`keras-dnn parity`: NumPy against Keras, tensor by tensor."""

from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import TYPE_CHECKING, Annotated

import typer

from keras_dnn.cli.console import DIFFERENT, print_json, print_table, say
from keras_dnn.cli.options import (
    FILE,
    NETWORK,
    TABLE,
    Flag,
    JsonFlag,
    Keywords,
    given,
    refuse,
    takes,
)
from keras_dnn.report import listings

if TYPE_CHECKING:
    from keras_dnn.parity.comparison import Comparison, Row

LAYERS = (3, 5, 5, 3, 1)
DESIGN = NETWORK.plus(
    loss=Flag(str, "NAME", "For regression: squared, absolute, huber, poisson or quantile.", str.lower),
    quantile=Flag(float, "SHARE", "The one that the quantile loss aims at. Default: 0.5."),
)


@takes(design=DESIGN, reading=TABLE.only("drop", *FILE.flags))
def parity(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="A .keras or .h5 file: ours, or anyone's dense model."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Feed MODEL this table's rows, not random ones.")
    ] = None,
    examples: Annotated[
        int | None, typer.Option(metavar="M", help="How many rows. Default: 16, or up to 1,000 of --data.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For all that is random.")] = 0,
    as_json: JsonFlag = False,
    *,
    design: Keywords,
    reading: Keywords,
) -> None:
    """Run one network through NumPy and through Keras, and compare every tensor."""
    if data is None:
        refuse(reading, "says how to read --data FILE, which is missing")

    if model is not None:
        refuse(design, "does not apply to a MODEL, which has its own")
        from keras_dnn.interop.model_parity import compare_model

        title, comparison = model, compare_model(model, data, examples=examples, seed=seed, **reading)
    else:
        refuse(given(data=data), "needs a MODEL to feed")
        from keras_dnn.parity.networks import architecture, compare_network

        dtype = design.pop("dtype", None)
        if design.get("loss") != "quantile":
            refuse(given(quantile=design.get("quantile")), "applies only to the quantile loss")
        arch = architecture(design.pop("layer_sizes", LAYERS), **design)
        comparison = compare_network(arch, seed=seed, **given(dtype=dtype, examples=examples))
        sizes, activations = "-".join(map(str, arch.layer_sizes)), dict.fromkeys(arch.activations)
        loss = [f"{arch.loss} loss"] if "loss" in design else []
        title = ", ".join([sizes, *activations, arch.task, *loss, dtype or "float64"])

    if as_json:
        print_json(comparison.to_dict())
    else:
        show(title, comparison)
    raise typer.Exit(0 if comparison.passed else DIFFERENT)


def show(title: str, comparison: "Comparison") -> None:
    say(f"NumPy (ours) against Keras (theirs): {title}\n")
    shown = worst_of_each_member(comparison) if comparison[0].name.startswith("member") else comparison
    print_table(*listings.of_tensors(shown))
    say(f"\n{listings.SHARES}")
    if len(shown) < len(comparison):
        say("Each member is shown by its worst tensor. --json has them all.")
    say(comparison.verdict, style="green" if comparison.passed else "red")


def worst_of_each_member(comparison: "Comparison") -> Sequence["Row"]:
    """The first tensor that differs, or else the one with the largest error."""
    members = groupby(comparison, lambda row: row.name.partition("_")[0])
    return [max(rows, key=lambda row: (row.error or 0) if row.passed else inf) for _, rows in members]
