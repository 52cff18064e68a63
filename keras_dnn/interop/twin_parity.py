"""Compare a live Keras model with its twin in minikeras. `compare_with_twin` lists the steps."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.compiled_loss import (
    build_loss_twin,
    build_regularizer_twin,
    normalize_losses,
    random_targets,
    unsupported_losses,
)
from keras_dnn.interop.describing import describe_losses, describe_model, flatten_layers
from keras_dnn.interop.file_checks import LoadedModel
from keras_dnn.interop.inputs import given_inputs, random_inputs
from keras_dnn.interop.loading import probe_activity_penalty, restore_loss
from keras_dnn.interop.noise_floor import MeasuredFloor
from keras_dnn.interop.recording import (
    KerasFramework,
    MinikerasFramework,
    PassInputs,
    Recording,
    in_columns,
    pack_like,
    patched,
    weights_of,
)
from keras_dnn.interop.twin import Twin
from keras_dnn.interop.twin_layers import NOISE_LAYERS
from keras_dnn.keras_config import ObjectConfig, count_values
from keras_dnn.parity.comparison import TOLERANCES, Comparison, TensorComparison, compare_tensors
from keras_dnn.parity.networks import choose_row_count
from keras_dnn.tables.names import listing
from keras_dnn.tabular.export.model_file.hdf5 import check_finite
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array, Trace


def compare_with_twin(
    model: Any, saved: LoadedModel | None, data: Any, examples: int | None, seed: int, reading: dict[str, Any]
) -> Comparison:
    """Build the twin, run both sides on the same rows, and compare all that they record.

    `saved` is what the model's file says, if it came from one. The other arguments are `compare_model`'s.
    """
    twin, keras_layers = _build_twin(model)
    losses, loss_weights = _losses_of(model, saved)

    random = np.random.default_rng(seed)
    tensors = flatten([twin.model.inputs, [layer.output for layer in twin.layers.values()]])
    m = choose_row_count(sum(count_values(tensor.shape) for tensor in tensors), examples, data)
    arrays = random_inputs(twin, m, random) if data is None else given_inputs(twin, data, m, reading)

    with ExitStack() as patches, np.errstate(all="ignore"):
        inputs, unchecked = _draw_pass_inputs(twin, arrays, losses, loss_weights, random)
        unchecked += _match_regularizers(twin, keras_layers, patches, len(arrays[0]))
        unchecked += _switch_off_masks(twin, keras_layers, patches)
        unchecked += _training_only_features(twin, losses)
        # Keras runs first, because it notes in `inputs` which of its tensors carry their logits.
        theirs = Recording(KerasFramework(), model, keras_layers, inputs)
        ours = Recording(MinikerasFramework(), twin.model, twin.layers, inputs)
        return Comparison(_compare_recordings(ours, theirs, inputs), unchecked)


def _build_twin(model: Any) -> tuple[Twin, dict[str, Any]]:
    """Return the twin, with the model's weights, and the model's own layers under the same paths."""
    description = describe_model(model)
    keras_layers = dict(flatten_layers(model))
    first_seen: dict[int, str] = {}
    first_paths = {path: first_seen.setdefault(id(layer), path) for path, layer in keras_layers.items()}
    twin = Twin(description, first_paths)

    for path, twin_layer in twin.layers.items():
        activation: Any = getattr(keras_layers[path], "activation", None)
        if not getattr(activation, "built", True):  # a PReLU has no weights until the model's first call
            activation.build(twin_layer.output.shape)
        for weight, variable in zip(twin_layer.weights, weights_of(keras_layers[path]), strict=True):
            weight.assign(variable.numpy())
            check_finite({f"{weight.name.removeprefix('moving_')} of {path!r}": weight.value})
    return twin, {path: keras_layers[path] for path in twin.layers}


def _losses_of(model: Any, saved: LoadedModel | None) -> tuple[Any, Any]:
    """Return the losses and their weights. A loaded model is first compiled with its file's, if it can be."""
    if saved:
        losses = normalize_losses(saved.loss)
        if not losses or unsupported_losses(losses):
            return losses, saved.loss_weights
        restore_loss(model, losses, saved.loss_weights)
    losses, weights = describe_losses(model)
    return normalize_losses(losses), weights


def _draw_pass_inputs(
    twin: Twin, arrays: list[Array], losses: Any, loss_weights: Any, random: np.random.Generator
) -> tuple[PassInputs, list[str]]:
    """Draw the output gradients and the targets. If the loss cannot be checked, say why in their place."""
    x = pack_like(twin.model.input, arrays)
    outputs = twin.model(x)
    output_gradients = [random.normal(size=y.shape).astype(y.dtype) for y in flatten(outputs)]
    inputs = PassInputs(twin, x, output_gradients)
    if not any(flatten(losses)):
        return inputs, ["a loss, since the model was not compiled with one"]
    if unsupported := unsupported_losses(losses):
        return inputs, unsupported

    twin.model.compile(loss=map_nest(build_loss_twin, losses), loss_weights=loss_weights)
    try:
        per_output = twin.model.by_output(outputs, twin.model.loss)
        targets = [random_targets(loss, output.value, random) for _, output, loss in per_output]
        J = twin.model.compute_loss(x, targets, outputs)
    except InputError as error:
        return inputs, [f"the loss, which does not fit the outputs ({error})"]
    if not np.isfinite(J.value):
        return inputs, ["the loss, which is not finite on these outputs"]
    inputs.targets = targets
    return inputs, []


def _match_regularizers(twin: Twin, keras_layers: Mapping[str, Any], patches: ExitStack, m: int) -> list[str]:
    """Give the twin the model's regularizers. Switch off in the model, and list, those that have no twin."""
    averages, rounds = probe_activity_penalty()
    activity_scale = 1 if averages else m  # minikeras averages over the m rows
    unchecked = []
    for path, twin_layer in twin.layers.items():
        keras_layer = keras_layers[path]
        options = twin.configs[path].options

        activity = options.get("activity_regularizer")
        if twin.configs[path].kind == "ActivityRegularization":
            activity = ObjectConfig("L1L2", {"l1": options["l1"], "l2": options["l2"]})
        twin_layer.activity_regularizer = build_regularizer_twin(
            activity, rounds=rounds, scale=activity_scale
        )
        if getattr(keras_layer, "activity_regularizer", None) and not twin_layer.activity_regularizer:
            patches.enter_context(patched(keras_layer, "activity_regularizer", None))
            unchecked.append(f"the activity regularizer of {path!r}")

        for weight, variable in zip(twin_layer.weights, weights_of(keras_layer), strict=True):
            config = options.get(f"{weight.name}_regularizer")
            weight.regularizer = build_regularizer_twin(config, rounds=rounds)
            if variable.regularizer and not weight.regularizer:
                patches.enter_context(patched(variable, "regularizer", None))
                unchecked.append(f"the {weight.name} regularizer of {path!r}")
    return unchecked


def _switch_off_masks(twin: Twin, keras_layers: Mapping[str, Any], patches: ExitStack) -> Iterator[str]:
    """Stop the model's embeddings from making masks, which the twin lacks, and name each mask."""
    for path, config in twin.configs.items():
        if config.options.get("mask_zero"):
            patches.enter_context(patched(keras_layers[path], "mask_zero", False))
            yield f"the masking of id 0 by {path!r}"
    for path in twin.masked:
        yield f"the mask that {path!r} is called with"


def _training_only_features(twin: Twin, losses: Any) -> Iterator[str]:
    """Name the parts of the model that act only in training, which the comparison never sees."""
    stochastic = []
    constrained = []
    for path, config in twin.configs.items():
        if config.kind in (*NOISE_LAYERS, "BatchNormalization"):
            stochastic.append(repr(path))
        if any(value for key, value in config.options.items() if key.endswith("_constraint")):
            constrained.append(repr(path))
    if stochastic:
        yield f"what {listing(stochastic)} would do in training"
    if constrained:
        yield f"the constraints of {listing(constrained)}"
    if any(flatten(losses)):
        yield "the optimizer and the metrics"


def _compare_recordings(ours: Recording, theirs: Recording, inputs: PassInputs) -> list[TensorComparison]:
    """Compare the layers' tensors, and then the loss and its gradients, each at its own precision."""

    def compare(our_trace: Trace, their_trace: Trace, dtypes: list[Any]) -> list[TensorComparison]:
        # One float32 step rounds all that passes through it, so it sets the tolerance for the rest.
        dtype = "float32" if "float32" in dtypes else "float64"
        floor = MeasuredFloor(inputs, theirs.trace | theirs.loss_trace, dtype)
        return compare_tensors(in_columns(our_trace), in_columns(their_trace), TOLERANCES[dtype], floor)

    layer_dtypes = [values.dtype.name for values in theirs.trace.values()]
    loss_dtypes = [values.dtype.name for values in theirs.loss_trace.values()]
    if inputs.targets is not None:
        loss_dtypes += [loss.dtype for loss in flatten(inputs.twin.model.loss) if loss]
    layer_rows = compare(ours.trace, theirs.trace, layer_dtypes)
    loss_rows = compare(ours.loss_trace, theirs.loss_trace, layer_dtypes + loss_dtypes)
    return layer_rows + loss_rows
