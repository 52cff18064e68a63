"""Bring a recorded graph to life in Keras, and hand it on as a SavedModel."""

import errno
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_dnn.network.backend import keras, tf
from scratch_ref.notation import Array


def assemble(config: dict[str, Any], weights: Mapping[str, Sequence[Array]]) -> keras.Model:
    """`weights` has each layer's, by its name."""
    model = keras.saving.deserialize_keras_object(config, safe_mode=True)
    for layer in model.layers:
        if layer.name in weights:
            layer.set_weights(weights[layer.name])
    return model


def tensors(columns: Mapping[str, Array]) -> dict[str, Any]:
    """Keras takes no array of strings, and no mix of arrays and tensors."""
    return {name: tf.constant(values) for name, values in columns.items()}


def signature_names(names: Sequence[str]) -> dict[str, str]:
    """A serving signature takes only letters, digits and underscores, and does not tell their case apart."""
    found: dict[str, str] = {}
    taken = {"self"}  # TensorFlow passes the inputs to its own methods, as keywords
    for name in sorted(names, key=lambda name: not (name.isascii() and name.isidentifier())):
        plain = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))
        while plain.lower() in taken:
            plain += "_"
        found[name] = plain
        taken.add(plain.lower())
    return found


def write_saved_model(model: keras.Model, folder: Path, columns: Mapping[str, Array]) -> Array:
    """Return what the written folder's serving signature answers to `columns`."""
    names = signature_names(list(columns))
    specs = {names[x.name]: tf.TensorSpec((None, 1), x.dtype, names[x.name]) for x in model.inputs}

    def serve(inputs: dict[str, Any]) -> dict[str, Any]:
        return {"prediction": model({name: inputs[plain] for name, plain in names.items()}, training=False)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, [specs])
    try:
        archive.write_out(str(folder), verbose=False)
    except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:  # a disk or a file is full
        raise OSError(errno.ENOSPC, error.message) from error
    saved = tf.saved_model.load(str(folder))
    answers = saved.signatures["serving_default"](**{names[name]: x for name, x in tensors(columns).items()})
    return answers["prediction"].numpy()
