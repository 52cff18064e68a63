"""What a model is trained to minimise: its compiled loss and its regularizers, rebuilt in minikeras."""

from typing import Any

import numpy as np

from keras_dnn.interop import extra_layers as rarities
from keras_dnn.keras_config import Part
from scratch_ref.minikeras import losses, regularizers
from scratch_ref.minikeras.config import snake_case
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array

RARE = (
    *("mean_absolute_percentage_error", "mean_squared_logarithmic_error", "log_cosh", "poisson"),
    *("kl_divergence", "hinge", "squared_hinge", "cosine_similarity"),
)
SHORT_NAMES = {"mape": RARE[0], "msle": RARE[1], "kld": "kl_divergence", "bce": "binary_crossentropy"}
OPTIONS = ("from_logits", "label_smoothing", "delta", "reduction", "dtype")
SILENT = {"axis": -1, "ignore_class": None, "label_smoothing": 0, "reduction": "auto", "dtype": None}
REDUCTIONS = ("sum_over_batch_size", "mean", "sum")


def function_of(loss: Part) -> Any:
    name = SHORT_NAMES.get(snake_case(loss.kind), snake_case(loss.kind))
    if name == "sparse_categorical_crossentropy" and "label_smoothing" in loss.options:
        return rarities.sparse_categorical_crossentropy
    return getattr(rarities, name) if name in RARE else losses.FUNCTIONS.get(name)


def tidied(loss: Any) -> Any:
    """A name becomes a Part, and a Part keeps only the options that say something."""
    if not isinstance(loss, Part):
        return loss and Part(str(loss), {})
    options = {k: v for k, v in loss.options.items() if k != "name" and (k, v) not in SILENT.items()}
    return Part(loss.kind, options, loss.stock)


def unknown_losses(loss: Any) -> list[str]:
    found = []
    for part in filter(None, flatten(map_nest(tidied, loss))):
        odd = {key: value for key, value in part.options.items() if key not in OPTIONS}
        if part.options.get("reduction", "sum") not in REDUCTIONS:
            odd["reduction"] = part.options["reduction"]
        if odd or not part.stock or not function_of(part):
            options = "".join(f" with {key}={value}" for key, value in odd.items() if part.stock)
            found.append(f"the {'' if part.stock else 'custom '}loss {part.kind}{options}")
    return found


def compile_twin(twin: Any, loss: Any, weights: Any) -> None:
    parts = map_nest(tidied, loss)
    twin.compile(
        loss=map_nest(lambda p: p and losses.Loss(function_of(p), **p.options), parts), loss_weights=weights
    )


def targets_for(loss: losses.Loss | None, y_pred: Array, random: np.random.Generator) -> Array:
    """Random targets of the kind that the loss expects."""
    name, shape = loss.name if loss else "", y_pred.shape
    labels = random.integers(shape[-1], size=shape[:-1])
    if name == "sparse_categorical_crossentropy":
        return labels
    if name in ("categorical_crossentropy", "kl_divergence"):
        targets = labels[..., None] == np.arange(shape[-1])
    elif name in ("binary_crossentropy", "poisson"):
        targets = random.integers(2, size=shape)
    elif name.endswith("hinge"):
        targets = random.choice([-1, 1], shape)
    else:  # near the predictions and far from them, so that both pieces of Huber's loss are tried
        errors = random.normal(size=shape) * random.choice([0.3, 3], shape)
        targets = y_pred + errors * (loss.options.get("delta", 1) if loss else 1)
    return np.asarray(targets, y_pred.dtype)


def regularizer_twin(stored: Any, rounds: bool, times: int = 1) -> Any:
    """None for a regularizer that has no twin. minikeras rounds a factor, unless it is an array."""
    if not (isinstance(stored, Part) and stored.stock and stored.kind in ("L1", "L2", "L1L2")):
        return None
    penalty = regularizers.L1L2(**(stored.options if rounds else map_nest(np.array, stored.options)))
    return lambda x: penalty(x) * times
