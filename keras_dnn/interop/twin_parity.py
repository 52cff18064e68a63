"""Compare a live Keras model with its twin in minikeras. `compare_with_twin` lists the steps."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import cycle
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
from keras_dnn.interop.describing import describe_losses, describe_model, flatten_layers, is_graph
from keras_dnn.interop.extra_layers import Passthrough
from keras_dnn.interop.file_checks import LoadedModel
from keras_dnn.interop.inputs import feed_first_rows, given_inputs, random_inputs
from keras_dnn.interop.loading import probe_activity_penalty, restore_loss
from keras_dnn.interop.paired_run import ModelPair, PairedRun
from keras_dnn.interop.sides.base import Objective, Recording, patched
from keras_dnn.interop.sides.keras_side import KerasSide
from keras_dnn.interop.sides.layered import MinikerasSide
from keras_dnn.interop.twin import Twin
from keras_dnn.interop.twin_layers import NOISE_LAYERS, check_graph, layers_without_twin
from keras_dnn.interop.weight_matching import SYMBOLS
from keras_dnn.keras_config import ObjectConfig
from keras_dnn.parity.comparison import Comparison, TensorComparison
from keras_dnn.tables.names import listing
from keras_dnn.tabular.export.model_file.hdf5 import check_finite
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array

# These lie outside any pass of a model. They are listed, but strict mode could never pass if they counted.
NO_LOSS = "a loss, since the model was not compiled with one"
NO_OPTIMIZER = "the optimizer and the metrics"


class OriginalSide(KerasSide):
    """The Keras model, run as its twin can follow: outside training, without masks, a layer to a step."""

    overrides = {"training": False, "mask": None}  # noqa: RUF012

    def parts(self, layer: Any) -> list[Any]:
        return self.children(layer) if is_graph(layer) and self.is_stock(layer) else []


class TwinSide(MinikerasSide):
    """The twin, with its layers under the paths of the originals."""

    def __init__(self, twin: Twin, original: OriginalSide) -> None:
        super().__init__(twin.model)
        self.twin = twin
        self.original = original

    def layers(self) -> Iterator[tuple[str, Any]]:
        yield from self.twin.layers.items()

    def pack(self, inputs: list[Any]) -> Any:
        return inputs

    def intercept(self, tensor: Any, value: Array | None, hook: Any, key: str) -> Any:
        result = super().intercept(tensor, value, hook, key)
        if key not in self.original.with_logits:  # as after `tf.nn.softmax`
            vars(result).pop("_keras_logits", None)
        return result


def compare_with_twin(
    model: Any,
    saved: LoadedModel | None,
    data: Any,
    examples: int | None,
    seed: int,
    reading: dict[str, Any],
    strict: bool,
) -> Comparison:
    """Build the twin, run both sides on the same rows, and compare all that they record.

    `saved` is what the model's file says, if it came from one. The other arguments are `compare_model`'s.
    """
    twin, keras_layers, unchecked = _build_twin(model)
    losses, loss_weights = _losses_of(model, saved)
    theirs = OriginalSide(model)
    ours = TwinSide(twin, theirs)
    random = np.random.default_rng(seed)
    if data is None:
        x = random_inputs(theirs, examples, random)
    else:
        x = given_inputs(theirs.symbols(), data, reading)

    with ExitStack() as patches, np.errstate(all="ignore"):
        masks = list(_switch_off_masks(twin, keras_layers, patches))
        if twin.stand_ins:
            feed_first_rows([theirs], x, examples)
            _pass_through(twin, theirs.record())
            ours.feed(theirs.x)
        else:  # the twin goes first, since it says more clearly what is wrong with a row
            feed_first_rows([ours, theirs], x, examples)
        ours.label = "ours"
        theirs.label = "theirs"
        regularizers = _match_regularizers(twin, keras_layers, patches, len(next(iter(theirs.x.values()))))
        models = ModelPair(ours, theirs, twins=True)
        targets, unknown_losses = _draw_targets(ours, losses, loss_weights, random)
        rows = _compare_passes(models, {theirs: keras_layers, ours: twin.layers}, targets, seed)
        if model.compiled and targets is None and any(flatten(losses)):
            rows += _check_loss_is_finite(theirs, random)

    unchecked += [*unknown_losses, *regularizers, *masks, *_training_only_features(twin, losses)]
    if strict:
        unchecked = [item for item in unchecked if item not in (NO_LOSS, NO_OPTIMIZER)]
    return Comparison(rows, unchecked, strict=strict)


def _build_twin(model: Any) -> tuple[Twin, dict[str, Any], list[str]]:
    """Return the twin with the model's weights, the model's layers that have a twin, and what is left out."""
    description = describe_model(model)
    check_graph(description)
    keras_layers = dict(flatten_layers(model))
    first_seen: dict[int, str] = {}
    first_paths = {path: first_seen.setdefault(id(layer), path) for path, layer in keras_layers.items()}
    reasons = layers_without_twin(description) if model.built else {}  # the twin refuses an unbuilt model
    stand_ins = {path: Passthrough(_empty_outputs(keras_layers[path]), path) for path in reasons}
    twin = Twin(description, first_paths, stand_ins=stand_ins)

    for path in twin.configs:
        activation: Any = getattr(keras_layers[path], "activation", None)
        if not getattr(activation, "built", True):  # a PReLU has no weights until the model's first call
            activation.build(twin.layers[path].output.shape)
        for weight, variable in zip(twin.layers[path].weights, _weights_of(keras_layers[path]), strict=True):
            weight.assign(variable.numpy())
            check_finite({f"{weight.name.removeprefix('moving_')} of {path!r}": weight.value})
    unchecked = [f"{path!r}, which {reason}" for path, reason in reasons.items()]
    return twin, {path: keras_layers[path] for path in twin.configs}, unchecked


def _weights_of(layer: Any) -> Any:
    """Return a layer's weights. An op has none."""
    return getattr(layer, "weights", ())


def _empty_outputs(layer: Any) -> list[Array]:
    """Make an empty batch of each of a Keras layer's outputs, with 0 for any other open size."""
    return [
        np.zeros([size or 0 for size in y.shape], y.dtype.replace("string", "object"))
        for y in flatten(layer.output)
    ]


def _pass_through(twin: Twin, recording: Recording) -> None:
    """Have each stand-in return what its original has returned, call by call."""
    for path, layer in twin.stand_ins.items():
        calls: dict[str, list[Array]] = {}
        for step in recording.steps.values():
            if step.name.partition("#")[0] == path and not step.key.endswith(":linear"):
                calls.setdefault(step.name, []).append(step.output)
        layer.results = cycle(calls.values())


def _compare_passes(
    models: ModelPair, layers: Mapping[Any, Mapping[str, Any]], targets: list[Array] | None, seed: int
) -> list[TensorComparison]:
    """Compare the layers' outputs, their gradients and the penalties, and then J and its gradients."""
    ours: Any = models.sides[0]
    weighted_sum = models.random_objective(seed)

    def penalties(side: Any) -> dict[str, Any]:
        return _name_penalties({path: layers[side][path] for path in ours.twin.configs})

    def cost(side: Any, outputs: Any) -> dict[str, Any]:
        terms = list(penalties(side).values())
        if targets is None:
            return {"J": side.total(terms)}
        remaining = iter(targets)
        y = map_nest(lambda _: next(remaining), outputs)
        J = side.model.compute_loss(None, y, outputs) if side is ours else side.loss(outputs, y, terms)
        return {"J": J}

    # What a stand-in puts out is Keras' own, and so are the gradients that come back through it.
    passed_through = [step for step in models.follow.steps.values() if isinstance(step.layer, Passthrough)]
    keys = {step.key for step in passed_through}
    parent_keys = {parent.key for step in passed_through for parent in step.parents}
    skipped = {models.name(pair) for pair in models.pairs if pair.follow in parent_keys}

    def gradient_rows(objective: Objective, prefix: str) -> tuple[PairedRun, list[TensorComparison]]:
        run = PairedRun(models, objective)
        return run, [row for row in run.gradient_rows(prefix) if row.name.removeprefix(prefix) not in skipped]

    rows = [row for pair, row in models.forward.rows.items() if pair.follow not in keys]
    run, backward = gradient_rows(lambda side, outputs: weighted_sum(side, outputs) | penalties(side), "d")
    penalty_rows = [run.scalar_row(name) for name in run.lead.scalars if name != "J"]
    rows += backward + penalty_rows
    if targets is not None or penalty_rows:
        run, backward = gradient_rows(cost, "dJ/d")
        rows += [run.scalar_row("J"), *backward]
    if not rows:
        raise InputError("none of the model's layers has a twin in NumPy, so there is nothing to compare")
    return rows


def _name_penalties(layers: Mapping[str, Any]) -> dict[str, Any]:
    """Name the penalties. A layer lists one on its output for each call, then those on its weights."""
    named: dict[str, Any] = {}
    for path, layer in layers.items():
        penalties = getattr(layer, "losses", [])
        weights = getattr(layer, "trainable_weights", ())
        on_weights = [f"R{SYMBOLS[weight.name]}[{path}]" for weight in weights if weight.regularizer]
        calls = range(1, len(penalties) - len(on_weights) + 1)
        on_outputs = [f"RA[{path}]" if call == 1 else f"RA[{path}#{call}]" for call in calls]
        named.update(zip(on_outputs + on_weights, penalties, strict=True))
    return named


def _losses_of(model: Any, saved: LoadedModel | None) -> tuple[Any, Any]:
    """Return the losses and their weights. A loaded model is first compiled with its file's, if it can be."""
    if saved:
        losses = normalize_losses(saved.loss)
        if not losses or unsupported_losses(losses):
            return losses, saved.loss_weights
        restore_loss(model, losses, saved.loss_weights)
    losses, weights = describe_losses(model)
    return normalize_losses(losses), weights


def _draw_targets(
    ours: TwinSide, losses: Any, loss_weights: Any, random: np.random.Generator
) -> tuple[list[Array] | None, list[str]]:
    """Compile the twin, and draw targets for it. If the loss cannot be checked, say why in their place."""
    if not any(flatten(losses)):
        return None, [NO_LOSS]
    if unsupported := unsupported_losses(losses):
        return None, unsupported
    model = ours.model
    model.compile(loss=map_nest(build_loss_twin, losses), loss_weights=loss_weights)
    outputs = model(list(ours.x.values()))
    try:
        targets = [
            random_targets(loss, y.value, random) for _, y, loss in model.by_output(outputs, model.loss)
        ]
        model.compute_loss(None, targets, outputs)
    except InputError as error:
        return None, [f"the loss, which does not fit the outputs ({error})"]
    return targets, []


def _check_loss_is_finite(theirs: OriginalSide, random: np.random.Generator) -> list[TensorComparison]:
    """Fail a loss that has no twin if it is not finite on any of the usual kinds of targets."""
    kinds = (
        lambda y: random.uniform(0.1, 0.9, y.shape),
        lambda y: random.integers(2, size=y.shape),
        lambda y: random.integers(y.shape[-1], size=y.shape[:-1]),
    )
    values = []
    for draw in kinds:

        def cost(side: Any, outputs: Any, draw: Any = draw) -> dict[str, Any]:
            return {"J": side.loss(outputs, map_nest(lambda y: draw(y).astype(np.float32), outputs))}

        with suppress(Exception):  # the user's loss may refuse a kind in any way
            values.append(theirs.record(cost).scalars["J"])
    if not values or np.isfinite(values).any():
        return []
    return [TensorComparison("J", (), problem=f"the compiled loss is not finite: it is {values[0]} in Keras")]


def _match_regularizers(twin: Twin, keras_layers: Mapping[str, Any], patches: ExitStack, m: int) -> list[str]:
    """Give the twin the model's regularizers. Switch off in the model, and list, those that have no twin."""
    averages, rounds = probe_activity_penalty()
    activity_scale = 1 if averages else m  # minikeras averages over the m rows
    unchecked = []
    for path, keras_layer in keras_layers.items():
        twin_layer = twin.layers[path]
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

        for weight, variable in zip(twin_layer.weights, _weights_of(keras_layer), strict=True):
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
        yield NO_OPTIMIZER
