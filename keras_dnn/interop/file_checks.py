"""Check a foreign model file before Keras opens it, since Keras allocates every size that a file claims."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.legacy_h5 import copy_with_config, repair_config
from keras_dnn.interop.twin import Twin
from keras_dnn.interop.twin_layers import check_graph, layers_without_twin
from keras_dnn.keras_config import MALFORMED, MODEL_CLASSES, decode, nested_values, read_layer
from keras_dnn.tables import listing
from keras_dnn.tabular.export.model_file.archive import DESCRIPTION, GRAPH, WEIGHTS, ZIP_ERRORS, Archive
from keras_dnn.tabular.export.model_file.hdf5 import open_checked

LEGACY_SUFFIXES = (".h5", ".hdf5")
HDF5_SIGNATURE = b"\x89HDF"
ZIP_SIGNATURE = b"PK"

# Loading one of these would run code, unpickle an object or open another file.
UNSAFE_LAYERS = ("Lambda", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer")

# The classes of Keras that a layer's options may hold. Building one allocates nothing.
HARMLESS = {
    # Initializers
    "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LecunNormal", "LecunUniform",
    "RandomNormal", "RandomUniform", "TruncatedNormal", "VarianceScaling", "Constant", "Ones", "Zeros",
    "Identity", "IdentityInitializer", "Orthogonal", "OrthogonalInitializer",
    # Regularizers and constraints
    "L1", "L2", "L1L2", "OrthogonalRegularizer", "MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm",
    # Plain values
    "DTypePolicy", "FloatDTypePolicy", "Policy", "TensorShape",
    "__ellipsis__", "__keras_tensor__", "__numpy__", "__slice__", "__tensor__", "__tuple__",
}  # fmt: skip


class LoadedModel(NamedTuple):
    """A loaded model, and the loss that its file describes, even if the model was not compiled again."""

    model: Any
    loss: Any = None
    loss_weights: Any = None


def is_foreign(path: Path) -> bool:
    """Tell whether this is a Keras file that we did not write.

    A missing file or a damaged archive gives False, so that our own loader gets to explain it.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(len(HDF5_SIGNATURE))
    if start == HDF5_SIGNATURE:
        if path.suffix in LEGACY_SUFFIXES:
            return True
        raise InputError(
            f"{path} is in the legacy HDF5 format, so its name must end in .h5 for Keras to open it"
        )
    if not start.startswith(ZIP_SIGNATURE):
        raise InputError(f"{path} is not a .keras or .h5 file. Save the model as .keras.")
    try:
        with zipfile.ZipFile(path) as entries:
            return GRAPH in entries.namelist() and DESCRIPTION not in entries.namelist()
    except ZIP_ERRORS:
        return False


def load_foreign(path: Path, *, compile: bool = False, any_layers: bool = False) -> LoadedModel:
    """Check a .keras or .h5 file, and then load it with Keras.

    The sizes are checked by building the model's twin, so a model that has none is refused. With
    `any_layers` such a model is loaded too, and its weights are counted as Keras creates them.
    """
    is_legacy = path.suffix in LEGACY_SUFFIXES
    try:
        config, compile_config, weight_bytes = _read_legacy(path) if is_legacy else _read_archive(path)
        with _reporting_damage():
            description = read_layer(config)
            _check_no_code(config)
            if description.graph or not any_layers:
                check_graph(description)
            reasons = [f"{name!r} {reason}" for name, reason in layers_without_twin(description).items()]
            if not reasons:
                Twin(description, weight_bytes=weight_bytes)
                _check_options(config)
            elif not any_layers:
                raise InputError(f"unsupported layer: {listing(reasons, most=10)}")
            loss = decode(compile_config.get("loss"))
            loss_weights = decode(compile_config.get("loss_weights"))

        from keras_dnn.interop.loading import load_safely  # starts TensorFlow, so it comes after the checks

        if is_legacy:
            with copy_with_config(path, config) as repaired:
                model = load_safely(repaired, weight_bytes, compile=compile)
        else:
            model = load_safely(path, weight_bytes, compile=compile)
    except InputError as error:
        raise error.with_prefix(f"cannot check {path}: ") from error
    return LoadedModel(model, loss, loss_weights)


def _read_archive(path: Path) -> tuple[Any, Any, int]:
    """Return a .keras file's model config, its compile config, and the size of its weights in bytes."""
    with zipfile.ZipFile(path) as entries:
        archive = Archive(entries, path.stat().st_size)
        config = archive.json(GRAPH)
        weights = archive.read(WEIGHTS)
    with open_checked(weights):
        return config, config.get("compile_config") or {}, len(weights)


def _read_legacy(path: Path) -> tuple[Any, Any, int]:
    """Return an .h5 file's repaired model config, its compile config, and its size in bytes."""
    with open_checked(path) as file:
        attributes = dict(file.attrs)
    if "model_config" not in attributes:
        raise InputError("it holds no model, at most its weights. Write it with `model.save`.")
    with _reporting_damage():
        config = json.loads(attributes["model_config"])
        repair_config(config)
        compile_config = json.loads(attributes.get("training_config", "{}"))
    return config, compile_config or {}, path.stat().st_size


def _check_no_code(config: Any) -> None:
    """Refuse a config that holds any of `UNSAFE_LAYERS`, at any depth."""
    for stored in _objects_in(config):
        if stored["class_name"] in UNSAFE_LAYERS:
            raise InputError(
                f"{stored['config'].get('name')!r} is a {stored['class_name']}, which may run code when it "
                "is loaded. If you trust the file, load it in Python and pass the model."
            )


def _check_options(layer: dict[str, Any]) -> None:
    """Refuse a layer that is hidden where an initializer or a metric belongs.

    Keras would build it, and the twin has checked the sizes of the layers in the graph only.
    """
    options = dict(layer["config"])
    name = options.get("name")
    is_model = layer["class_name"] in MODEL_CLASSES
    sublayers = options.pop("layers") if is_model else [options.pop("activation", None)]
    for sublayer in sublayers:
        if isinstance(sublayer, dict) and sublayer["class_name"] != "function":
            _check_options(sublayer)

    options["call"] = layer.get("inbound_nodes")
    for option, value in options.items():
        for stored in _objects_in(value):
            if not _is_harmless(stored):
                raise InputError(
                    f"the {option} of {name!r} holds a {stored['class_name']}, where only an initializer, "
                    "a regularizer, a constraint or a plain value is allowed"
                )
    for stored in _objects_in(layer.get("compile_config")):
        if "build_config" in stored or stored["class_name"] in MODEL_CLASSES:
            raise InputError(f"{name!r} is compiled with a {stored['class_name']}, which is a layer")


def _objects_in(stored: Any) -> list[dict[str, Any]]:
    """List the serialised objects anywhere inside a part of a config."""
    return [value for value in nested_values(stored) if isinstance(value, dict) and "class_name" in value]


def _is_harmless(stored: dict[str, Any]) -> bool:
    """Tell whether Keras can build this object without allocating a size that nobody has checked."""
    if stored["class_name"] == "__numpy__":  # a dtype such as U999 claims a size too
        return bool(np.dtype(stored["config"]["dtype"]).itemsize <= 8)
    # Keras builds an object of another package only if the caller has registered it.
    is_from_keras = str(stored.get("module") or "keras").startswith("keras")
    return not is_from_keras or stored["class_name"] in HARMLESS


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Turn whatever a malformed config raises into an InputError."""
    try:
        yield
    except InputError:  # which is a ValueError too
        raise
    except MALFORMED as error:
        raise InputError(f"it is damaged: its config does not describe a model ({error!r:.200})") from error
