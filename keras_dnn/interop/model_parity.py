"""Parity for a model that exists: someone else's, live or saved, or one of our own trained files."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.compiled_loss import (
    compile_twin,
    regularizer_twin,
    targets_for,
    tidied,
    unknown_losses,
)
from keras_dnn.interop.file_checks import is_foreign, load_foreign
from keras_dnn.interop.inputs import given_inputs, random_inputs
from keras_dnn.interop.noise_floor import Floors, as_columns
from keras_dnn.interop.recording import Minikeras, PassInputs, Recording, replaced
from keras_dnn.interop.twin import NOISE, Twin, width
from keras_dnn.keras_config import Part, read_layer
from keras_dnn.parity.comparison import TOLERANCES, Comparison, Row, judged
from keras_dnn.parity.members import compare_members
from keras_dnn.parity.networks import row_count
from keras_dnn.tables.names import listing
from keras_dnn.tabular.export.model_file import load_model
from scratch_ref.checks import whole_number
from scratch_ref.minikeras.utils import flatten, map_nest


def compare_model(
    model: Any,
    data: Any = None,
    *,
    examples: int | None = None,
    seed: int = 0,
    drop: Iterable[str] = (),
    **reading: Any,
) -> Comparison:
    """Compare a Keras model, or a .keras or .h5 file, with its NumPy twin, outside training.

    `data` is an array of rows (a list or dict of them for several inputs), a frame or a table's path.
    Without it the rows are random. `drop` and the other keywords say how to read that table, as in
    `read_table`.
    """
    whole_number("seed", seed, least=0)
    if examples is not None:
        whole_number("examples", examples)
    saved = None
    if isinstance(model, str | PathLike):
        if not is_foreign(Path(model)):
            if drop:
                raise InputError(f"{model} knows which columns it takes, so there is none to drop")
            return compare_members(load_model(model), data, examples, seed, reading)
        model, *saved = load_foreign(Path(model))

    from keras_dnn.interop import loading as foreign

    twin, layers = twin_of(model)
    if saved and saved[0] and not unknown_losses(saved[0]):
        foreign.compile_loss(model, map_nest(tidied, saved[0]), saved[1])
    loss, weights = saved if saved and not model.compiled else foreign.objective_of(model)

    random = np.random.default_rng(seed)
    units = sum(width(y) for layer in twin.layers.values() for y in flatten(vars(layer)["output"]))
    m = row_count(units + sum(map(width, twin.model.inputs)), examples, data)
    inputs = random_inputs(twin, m, random) if data is None else given_inputs(twin, data, m, drop, reading)
    with ExitStack() as stack, np.errstate(all="ignore"):
        trial, unchecked = trial_of(twin, inputs, loss, weights, random)
        unchecked += set_aside(twin, layers, stack, len(inputs[0]))
        theirs = Recording(foreign.TensorFlow(), model, layers, trial)
        return Comparison(rows_of(trial, theirs), [*unchecked, *training_only(twin, any(flatten(loss)))])


def twin_of(model: Any) -> tuple[Twin, dict[str, Any]]:
    """The twin, with the model's weights, and the model's own layers under the same paths."""
    from keras_dnn.interop import loading as foreign

    config = read_layer(foreign.config_of(model))
    layers, first = foreign.leaves(model) if config.graph else {}, dict[int, str]()
    twin = Twin(config, {path: first.setdefault(id(layer), path) for path, layer in layers.items()})
    for path, layer in twin.layers.items():
        if not getattr(getattr(layers[path], "activation", None), "built", True):  # a PReLU, before any call
            layers[path].activation.build(vars(layer)["output"].shape)
        for weight, theirs in zip(layer.weights, getattr(layers[path], "weights", ()), strict=True):
            weight.assign(theirs.numpy())
            if not np.isfinite(weight.value).all():
                raise InputError(
                    f"the weights are not finite: the {weight.name} of {path!r} holds NaN or infinity"
                )
            if weight.name.endswith("variance") and weight.value.min() < 0:
                raise InputError(f"the weights are damaged: the variance of {path!r} is negative")
    return twin, {path: layers[path] for path in twin.layers}


def trial_of(
    twin: Twin, inputs: list[Any], loss: Any, weights: Any, random: np.random.Generator
) -> tuple[PassInputs, list[str]]:
    """Draw the directions and the targets. Also says why the loss cannot be checked, if it cannot."""
    supply = iter(inputs)
    x = map_nest(lambda _: next(supply), twin.model.input)
    outputs = twin.model(x)
    trial = PassInputs(twin, x, [random.normal(size=y.shape).astype(y.dtype) for y in flatten(outputs)])
    if not any(flatten(loss)):
        return trial, ["a loss, since the model was not compiled with one"]
    if unknown := unknown_losses(loss):
        return trial, unknown
    compile_twin(twin.model, loss, weights)
    try:
        pairs = twin.model.by_output(outputs, twin.model.loss)
        y = [targets_for(function, output.value, random) for _, output, function in pairs]
        J = twin.model.compute_loss(x, y, outputs)
    except InputError as error:
        return trial, [f"the loss, which does not fit the outputs ({error})"]
    if not np.isfinite(J.value):
        return trial, ["the loss, which is not finite on these outputs"]
    trial.y = y
    return trial, []


def set_aside(twin: Twin, layers: Mapping[str, Any], stack: ExitStack, m: int) -> Iterator[str]:
    """Give the twin its regularizers. What it cannot follow is switched off in the model, and reported."""
    from keras_dnn.interop.loading import penalty_habits

    averages, rounds = penalty_habits()
    for path, layer in twin.layers.items():
        theirs, options = layers[path], twin.configs[path].options
        if twin.configs[path].kind == "ActivityRegularization":
            options = {"activity_regularizer": Part("L1L2", {key: options[key] for key in ("l1", "l2")})}
        layer.activity_regularizer = regularizer_twin(
            options.get("activity_regularizer"), rounds, 1 if averages else m
        )
        if getattr(theirs, "activity_regularizer", None) and not layer.activity_regularizer:
            stack.enter_context(replaced(theirs, "activity_regularizer", None))
            yield f"the activity regularizer of {path!r}"
        for weight, variable in zip(layer.weights, getattr(theirs, "weights", ()), strict=True):
            weight.regularizer = regularizer_twin(options.get(f"{weight.name}_regularizer"), rounds)
            if variable.regularizer and not weight.regularizer:
                stack.enter_context(replaced(variable, "regularizer", None))
                yield f"the {weight.name} regularizer of {path!r}"
        if options.get("mask_zero"):
            stack.enter_context(replaced(theirs, "mask_zero", False))
            yield f"the masking of id 0 by {path!r}"
    yield from (f"the mask that {path!r} is called with" for path in twin.masked)


def training_only(twin: Twin, compiled: Any) -> Iterator[str]:
    configs = twin.configs.items()
    if found := [repr(path) for path, config in configs if config.kind in (*NOISE, "BatchNormalization")]:
        yield f"what {listing(found)} would do in training"
    if found := [repr(path) for path, config in configs if is_constrained(config)]:
        yield f"the constraints of {listing(found)}"
    if compiled:
        yield "the optimizer and the metrics"


def is_constrained(layer: Part) -> bool:
    return any(value for key, value in layer.options.items() if key.endswith("_constraint"))


def rows_of(trial: PassInputs, theirs: Recording) -> Iterator[Row]:
    """One float32 step rounds all that passes through it, so it sets the tolerance for the rest."""
    twin = trial.twin
    ours = Recording(Minikeras(), twin.model, twin.layers, trial)
    dtypes = {values.dtype.name for values in theirs.trace.values()}
    loss_dtypes = {loss.dtype for loss in flatten(twin.model.loss) if loss} if trial.y is not None else set()
    loss_dtypes |= {values.dtype.name for values in theirs.objective.values()}
    sections = (ours.trace, theirs.trace, dtypes), (ours.objective, theirs.objective, dtypes | loss_dtypes)
    for *traces, used in sections:
        dtype = "float32" if "float32" in used else "float64"
        floors = Floors(trial, theirs.trace | theirs.objective, dtype, TOLERANCES[dtype])
        a, b = ({name: as_columns(values) for name, values in trace.items()} for trace in traces)
        yield from judged(a, b, TOLERANCES[dtype], floors)
