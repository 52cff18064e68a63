"""`keras-dnn parity`: NumPy against Keras, tensor by tensor."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from keras_dnn.cli import reading_options as reading
from keras_dnn.cli.console import DIFFERENT, JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from keras_dnn.parity.comparison import Comparison

LAYERS = "3,5,5,3,1"


def _option(flag: str, metavar: str | None, description: str) -> Any:
    panel = "The network, when no MODEL is given"
    return typer.Option(flag, metavar=metavar, help=description, rich_help_panel=panel, show_default=False)


def parity(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A .keras file: ours, or anyone's dense chain.")
    ] = None,
    layers: Annotated[
        str | None, _option("--layers", "N0,…,NL", f"The widths, from input to output. Default: {LAYERS}.")
    ] = None,
    activation: Annotated[
        str | None,
        _option("--activation", "NAME,…", "One for all hidden layers, or one each. Default: relu."),
    ] = None,
    task: Annotated[
        str | None,
        _option("--task", "TASK", "binary (the default for 1 output), multiclass (for more) or regression."),
    ] = None,
    dtype: Annotated[str | None, _option("--dtype", "TYPE", "float64 (the default) or float32.")] = None,
    dropout: Annotated[float | None, _option("--dropout", "RATE", "Drop units, on shared masks.")] = None,
    batch_norm: Annotated[bool | None, _option("--batch-norm", None, "Normalise the hidden layers.")] = None,
    l2: Annotated[float | None, _option("--l2", "FACTOR", "Add this times ΣW² to the cost.")] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Feed MODEL this table's rows, not random ones.")
    ] = None,
    examples: Annotated[
        int | None, typer.Option(metavar="M", help="How many rows. Default: 16, or up to 1,000 of --data.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For all that is random.")] = 0,
    drop: reading.Drop = None,
    decimal: reading.Decimal = None,
    date_order: reading.DateOrder = None,
    separator: reading.Separator = None,
    header: reading.Header = None,
    sheet: reading.Sheet = None,
    as_json: JsonFlag = False,
) -> None:
    """Run one network through NumPy and through Keras, and compare every tensor."""
    network = given(activation=activation, task=task, dropout=dropout, batch_norm=batch_norm, l2=l2)
    table = given(
        drop=drop, decimal=decimal, date_order=date_order, separator=separator, header=header, sheet=sheet
    )
    if data is None:
        refuse(table, "says how to read --data FILE, which is missing")

    if model is not None:
        refuse(given(layers=layers, dtype=dtype) | network, "does not apply to a MODEL, which has its own")
        from keras_dnn.parity.models import compare_model

        title, comparison = model, compare_model(model, data, examples=examples, seed=seed, **table)
    else:
        refuse(given(data=data), "needs a MODEL to feed")
        from keras_dnn.parity.networks import architecture, compare_network

        arch = architecture(LAYERS if layers is None else layers, **network)
        comparison = compare_network(arch, seed=seed, **given(dtype=dtype, examples=examples))
        sizes, activations = "-".join(map(str, arch.layer_sizes)), dict.fromkeys(arch.activations)
        title = ", ".join([sizes, *activations, arch.task, dtype or "float64"])

    if as_json:
        print_json(comparison.as_dict())
    else:
        show(title, comparison)
    raise typer.Exit(0 if comparison.passed else DIFFERENT)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def refuse(options: dict[str, Any], why: str) -> None:
    if options:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} {why}.")


def show(title: str, comparison: "Comparison") -> None:
    say(f"NumPy (ours) against Keras (theirs): {title}\n")
    rows = [
        [
            row.name,
            " × ".join(map(str, row.shape)) or "scalar",
            *("" if share is None else f"{share:.1e}" for share in (row.error, row.allowance)),
            "rounding" if row.on_floor else "ok" if row.passed else "DIFFERS",
        ]
        for row in comparison
    ]
    print_table(["Tensor", "Shape", "Error", "Allowance", "Result"], rows)
    say("\nError and allowance are shares of the tensor's largest magnitude.")
    say(comparison.verdict, style="green" if comparison.passed else "red")
