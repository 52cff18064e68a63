"""Open two models, feed them the same rows, and compare their forward and backward passes."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from keras_dnn.errors import InputError, Option
from keras_dnn.interop.blame import blame
from keras_dnn.interop.file_checks import is_foreign, load_foreign
from keras_dnn.interop.inputs import feed_first_rows, given_inputs, random_inputs
from keras_dnn.interop.paired_run import ModelPair, PairedRun
from keras_dnn.interop.sides import side_class
from keras_dnn.interop.sides.base import Side, channels_first, patched
from keras_dnn.interop.weight_matching import transfer
from keras_dnn.parity.comparison import Comparison, TensorComparison
from keras_dnn.parity.members import export_inputs, load_own_model
from keras_dnn.tables.names import listing
from keras_dnn.tabular.export.model_file import load_model
from scratch_ref.checks import whole_number
from scratch_ref.notation import Array


def open_side(model: Any) -> Side:
    """Wrap a live model, or load a .keras, .h5 or .onnx file. Nothing is ever unpickled."""
    if isinstance(model, str | PathLike):
        model = _load(Path(model))
    kind = side_class(model)
    if kind is None:
        raise InputError(
            "a model must be of Keras, PyTorch or minikeras, one of scikit-learn's MLPs, or a .keras, .h5 or "
            f".onnx file; got a {type(model).__name__}"
        )
    return kind(model)


def _load(path: Path) -> Any:
    """Load a Keras or ONNX file, and refuse the formats that are pickles."""
    if not path.is_file():
        raise InputError(f"there is no model file at {path}")
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle", ".joblib", ".ckpt", ".bin"):
        raise InputError(
            f"{path} is not opened, since unpickling it could run code. "
            "Export the model to ONNX, or load it in Python and call keras_dnn.compare."
        )
    if path.suffix.lower() == ".onnx":
        try:
            from keras_dnn.interop.sides.onnx_side import load_onnx
        except ImportError:
            raise InputError(
                "Reading ONNX needs two more packages. Run: pip install onnx onnxruntime"
            ) from None
        return load_onnx(path)
    if not is_foreign(path):
        load_model(path)  # which says best what is wrong with one of our own files
    return load_foreign(path, any_layers=True).model


def open_sides(a: Any, b: Any) -> list[Side]:
    """Open two models, and give them labels that tell them apart."""
    sides = [open_side(a), open_side(b)]
    if sides[0].label == sides[1].label:
        sides[0].label = "the first model"
        sides[1].label = "the second model"
    return sides


def choose_inputs(
    models: list[Any], sides: list[Side], data: Any, examples: int | None, seed: int, reading: dict[str, Any]
) -> dict[str, Array]:
    """Return the user's rows, or random ones, as an array for each input."""
    whole_number("seed", seed, least=0)
    if examples is not None:
        whole_number("examples", examples)
    for model, side in zip(models, sides, strict=True):
        if side.framework == "Keras" and isinstance(model, str | PathLike) and not is_foreign(Path(model)):
            return export_inputs(load_own_model(model, reading.get("drop")), data, examples, reading)
    declaring = sorted((side for side in sides if side.symbols()), key=lambda side: side.framework != "Keras")
    if data is not None:
        return given_inputs(declaring[0].symbols() if declaring else [], data, reading)
    if not declaring:
        raise InputError(
            "neither model declares the shape of its input. Give some rows with ", Option("data"), "."
        )
    return random_inputs(declaring[0], examples, np.random.default_rng(seed))


def compare_models(
    a: Any,
    b: Any,
    data: Any = None,
    *,
    tolerance: float | None = None,
    strict: bool = False,
    examples: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Comparison:
    """Compare two models in inference mode. `keras_dnn.compare` describes the arguments."""
    sides = open_sides(a, b)
    feed_first_rows(sides, choose_inputs([a, b], sides, data, examples, seed, reading), examples)
    return compare_sides(pair_models(sides, tolerance), strict, seed)


def copy_model_weights(source: Any, target: Any, data: Any) -> None:
    """Run both models once, and copy the weights. `keras_dnn.copy_weights` describes the arguments."""
    sides = open_sides(source, target)
    if isinstance(target, str | PathLike) or sides[1].framework == "ONNX":
        raise InputError("the target must be a live model that is not of ONNX. A file is never changed.")
    if data is None and not any(side.symbols() for side in sides):
        data = _guess_rows(sides)
    feed_first_rows(sides, choose_inputs([source, target], sides, data, 2, 0, {}), None)
    transfer(sides[0].record(), sides[1].record())


def _guess_rows(sides: list[Side]) -> Array | None:
    """Find rows that both models take, among those as wide as an axis of a weight."""
    shapes = [variable.shape for side in sides for variable in side.variables() if len(variable.shape) == 2]
    for width in dict.fromkeys(size for shape in shapes for size in shape):
        rows = np.zeros((2, width), np.float32)
        with suppress(InputError):
            for side in sides:
                side.feed({"0": rows})
            return rows
    return None


def pair_models(sides: list[Side], tolerance: float | None = None) -> ModelPair:
    """Align two sides that have been fed.

    An image with as many channels as rows fits a model in either layout. So if the sides differ, the one
    that is not of Keras is also tried with its channels first, and the layout that agrees longer is kept.
    """
    a, b = sides
    models = ModelPair(a, b, tolerance)
    others = [side for side in sides if side.framework != "Keras"]
    if first_failure(models) == np.inf or len(others) != 1:
        return models
    [side] = others
    x = side.x
    if not any(array.ndim > 2 and len(set(array.shape[1:])) == 1 for array in x.values()):
        return models
    with patched(side, "forms", [channels_first]), patched(side, "notes", []):
        side.feed(x)
        moved = ModelPair(a, b, tolerance)
    is_better = first_failure(moved) > first_failure(models)
    if is_better:
        side.forms = [channels_first]
    side.feed(x)
    return moved if is_better else models


def first_failure(models: ModelPair) -> float:
    """Return the position of the first row of the forward pass that fails, or infinity."""
    return next((i for i, row in enumerate(models.forward.rows.values()) if not row.passed), np.inf)


def compare_sides(models: ModelPair, strict: bool, seed: int) -> Comparison:
    """Compare the forward pass and, if it agrees, the gradients."""
    forward, cause = blame(models)
    rows = list(forward.values())
    notes = [f"{side.label} has no gradients to compare." for side in models.sides if not side.has_gradients]
    unchecked = []
    if all(row.passed for row in rows) and not notes and any(step.is_float for step in models.lead.outputs):
        rows += models.gradient_rows(PairedRun(models, models.random_objective(seed)), "d")
        unchecked += unshared_weights(models)
    return conclude(models, rows, cause, strict, unchecked, notes)


def unshared_weights(models: ModelPair) -> list[str]:
    """Name the weights that the two sides hold in different forms, for the list of what was not checked."""
    names = listing([repr(name) for name in models.weights.unshared])
    return [f"the gradients of {names}, whose weights have no equal on the other side"] if names else []


def conclude(
    models: ModelPair,
    rows: list[TensorComparison],
    cause: str | None,
    strict: bool,
    unchecked: list[str],
    notes: list[str],
) -> Comparison:
    """Build the Comparison, adding notes on the inputs' layout and on outputs that do not match up."""
    a, b = models.sides
    surplus = len(models.lead.outputs) - len(models.follow.outputs)
    if surplus:
        side = models.leader if surplus > 0 else models.follower
        unchecked = [*unchecked, f"{abs(surplus)} of the outputs of {side.label}, which the other side lacks"]
    if any(pair.move not in (None, (0, 0)) for pair in models.output_pairs):
        notes = [*notes, "The two outputs have their axes in different orders."]
    notes = [
        note[0].upper() + note[1:] if note.startswith("the ") else note for note in a.notes + b.notes + notes
    ]
    return Comparison(rows, unchecked, notes=notes, cause=cause, strict=strict, sides=models.labels)
