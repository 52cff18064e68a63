"""Have the installed Keras load a file that has passed its checks, and make up for what it gets wrong."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.describing import flatten_layers, short_reason
from keras_dnn.interop.loss_names import LOSSES
from keras_dnn.keras_config import ObjectConfig, count_values
from keras_dnn.network.backend import keras
from keras_dnn.parity.networks import check_size

# Keras writes these names for a loss or for a function of `tf.nn`, and cannot find them when it reads a file.
TF_NN = ("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid", "tanh", "softplus", "softmax_v2")
CUSTOM_OBJECTS = {name: keras.activations.get(name.removesuffix("_v2")) for name in TF_NN}
CUSTOM_OBJECTS |= {loss.abbreviation: keras.losses.get(loss.name) for loss in LOSSES if loss.abbreviation}


def load_safely(path: Path, max_parameters: int, *, compile: bool) -> keras.Model:
    """Load a model in Keras' safe mode, which runs no code from the file."""
    try:
        with _without_warnings(), _limiting_parameters(max_parameters):
            model = keras.saving.load_model(path.absolute(), CUSTOM_OBJECTS, compile=compile, safe_mode=True)
    except Exception as error:  # Keras and h5py raise many kinds
        raise InputError(f"Keras cannot load it in safe mode: {short_reason(error)}") from error
    for _, layer in flatten_layers(model):
        for tensor in keras.tree.flatten(getattr(layer, "output", [])):
            check_size(count_values(tensor.shape), 1)
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # from a legacy file Keras reads the statistics, but does not use them
    return model


def restore_loss(model: keras.Model, losses: Any, weights: Any) -> None:
    """Compile a loaded model with its saved losses alone, since its metrics or optimizer may be custom."""

    def build(config: ObjectConfig | None) -> Any:
        if config is None:
            return None
        loss = keras.losses.get(config.kind)
        return type(loss)(**config.options) if isinstance(loss, keras.Loss) else loss

    try:
        model.compile(None, keras.tree.map_structure(build, losses), weights, jit_compile=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Keras cannot compile the saved loss: {short_reason(error)}") from error


def probe_activity_penalty() -> tuple[bool, bool]:
    """Find out whether Keras averages an activity penalty over the batch, and rounds its factor to float32.

    Keras 3.16 does both, and 3.12 neither.
    """
    probe = keras.layers.ActivityRegularization(l2=0.1, dtype="float64", name="probe")
    probe(np.ones((2, 1)))
    penalty = float(probe.losses[0])  # 0.1 if averaged over the two rows, and 0.2 if summed
    averages = penalty < 0.15
    rounds = penalty not in (0.1, 0.2)
    return averages, rounds


@contextmanager
def _limiting_parameters(limit: int) -> Iterator[None]:
    """Count the weights that layers ask for in this thread, and refuse any past the limit in advance."""
    add_weight = keras.Layer.add_weight
    thread = get_ident()
    count = 0

    def counted(layer: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal count
        if get_ident() == thread:
            shapes = [*arguments, options.get("shape")]
            count += count_values(next((x for x in shapes if isinstance(x, tuple | list)), ()))
            if count > limit:
                raise InputError(f"it claims a size of more than {limit:,} parameters, but holds fewer bytes")
        return add_weight(layer, *arguments, **options)

    keras.Layer.add_weight = counted
    try:
        yield
    finally:
        keras.Layer.add_weight = add_weight


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Silence Keras' advice on an older file's metrics, optimizer and arguments. It is for the author."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger = logging.getLogger("absl")
    logger.addFilter(is_error)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning, module=r"keras\.")
            warnings.filterwarnings("ignore", "Do not pass an `input_shape`")
            yield
    finally:
        logger.removeFilter(is_error)
