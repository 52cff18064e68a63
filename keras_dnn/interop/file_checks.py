"""Vet a foreign file before Keras opens it, since Keras believes every size that a file claims."""

import io
import json
import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import h5py
import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.legacy_h5 import mend
from keras_dnn.interop.twin import Twin, check_supported
from keras_dnn.keras_config import MALFORMED, MODELS, Layer, decoded, read_layer
from keras_dnn.tabular.export.model_file.archive import DESCRIPTION, GRAPH, WEIGHTS, ZIP_ERRORS, Archive

H5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)
LEGACY_SUFFIXES = (".h5", ".hdf5")

# What may stand among a layer's options: initializers, regularizers, constraints and plain values.
HARMLESS = {
    *(family + law for family in ("Glorot", "He", "Lecun", "Random") for law in ("Normal", "Uniform")),
    *("Constant", "Identity", "Ones", "Orthogonal", "TruncatedNormal", "VarianceScaling", "Zeros"),
    *("IdentityInitializer", "OrthogonalInitializer", "L1", "L2", "L1L2", "OrthogonalRegularizer"),
    *("MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm", "DTypePolicy", "FloatDTypePolicy", "Policy"),
    *("__ellipsis__", "__keras_tensor__", "__numpy__", "__slice__", "__tensor__", "__tuple__", "TensorShape"),
}


def is_legacy(path: Path) -> bool:
    return path.suffix in LEGACY_SUFFIXES


def is_foreign(path: Path) -> bool:
    """Whether this is a whole Keras file that we did not write. Our own loader explains a damaged archive."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\x89HDF" and is_legacy(path):
        return True
    if start == b"\x89HDF":
        raise InputError(
            f"{path} is in the legacy HDF5 format, so its name must end in .h5 for Keras to open it"
        )
    if start[:2] != b"PK":  # how every zip archive starts
        raise InputError(f"{path} is not a .keras or .h5 file. Save the model as .keras.")
    try:
        with zipfile.ZipFile(path) as entries:
            return GRAPH in entries.namelist() and DESCRIPTION not in entries.namelist()
    except ZIP_ERRORS:
        return False


class Loaded(NamedTuple):
    model: Any
    loss: Any  # as the file describes it, even where the model was not compiled again
    loss_weights: Any


def load_foreign(path: Path, *, compile: bool = False, any_layers: bool = False) -> Loaded:
    """With `any_layers`, a model without a twin is opened too, and the sizes it claims are believed."""
    try:
        config, training, held = read_legacy(path) if is_legacy(path) else read_archive(path)
        loss = weights = None
        with blaming_the_file():
            described = read_layer(config)
            if not any_layers or has_a_twin(described):
                Twin(described, room=held)
                check_options(config)
                loss, weights = (decoded((training or {}).get(key)) for key in ("loss", "loss_weights"))
        from keras_dnn.interop.loading import load_safely

        with mended_copy(path, config) if is_legacy(path) else nullcontext(path) as source, without_advice():
            return Loaded(load_safely(source, compile=compile), loss, weights)
    except InputError as error:
        raise error.after(f"cannot check {path}: ") from error


def has_a_twin(model: Layer) -> bool:
    try:
        check_supported(model)
    except InputError:
        return False
    return True


@contextmanager
def without_advice() -> Iterator[None]:
    """Keras tells whoever opens an older file about its metrics, its optimizer and its outdated arguments."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger = logging.getLogger("absl")
    logger.addFilter(is_error)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning, module=r"keras\.")
            yield
    finally:
        logger.removeFilter(is_error)


def check_options(layer: dict[str, Any]) -> None:
    """The twin has sized every layer. But Keras also builds one that stands where an initializer belongs."""
    options = dict(layer["config"])
    inner = options.pop("layers") if layer["class_name"] in MODELS else [options.pop("activation", None)]
    for part in inner:
        if isinstance(part, dict) and part["class_name"] != "function":
            check_options(part)
    for slot, value in (options | {"call": layer.get("inbound_nodes")}).items():
        for part in filter(is_out_of_place, objects_in(value)):
            raise InputError(f"the {slot} of {options.get('name')!r} holds a {part['class_name']}")
    for part in objects_in(layer.get("compile_config")):
        if "build_config" in part or part["class_name"] in MODELS:
            raise InputError(f"{options.get('name')!r} is compiled with a {part['class_name']}")


def objects_in(stored: Any) -> Iterator[dict[str, Any]]:
    if isinstance(stored, dict) and "class_name" in stored:
        yield stored
    if isinstance(stored, dict | list):
        for item in stored.values() if isinstance(stored, dict) else stored:
            yield from objects_in(item)


def is_out_of_place(part: dict[str, Any]) -> bool:
    """Keras opens an object of another package only if the caller has registered it."""
    if part["class_name"] == "__numpy__":
        return bool(np.dtype(part["config"]["dtype"]).itemsize > 8)  # a dtype claims a size too
    return str(part.get("module") or "keras").startswith("keras") and part["class_name"] not in HARMLESS


@contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"it is damaged: its config does not describe a model ({error!r:.200})") from error


@contextmanager
def mended_copy(path: Path, config: Any) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        with h5py.File(copy := copyfile(path, Path(folder, "model.h5")), "r+") as store:
            store.attrs["model_config"] = json.dumps(config)
        yield copy


def read_archive(path: Path) -> tuple[Any, Any, int]:
    """The model's config, that of `compile`, and how many bytes of weights there are."""
    with zipfile.ZipFile(path) as entries:
        archive = Archive(entries, path.stat().st_size)
        config, weights = archive.json(GRAPH), archive.read(WEIGHTS)
    attributes_of(io.BytesIO(weights), len(weights))
    return config, config.get("compile_config"), len(weights)


def read_legacy(path: Path) -> tuple[Any, Any, int]:
    attributes = attributes_of(path, size := path.stat().st_size)
    if "model_config" not in attributes:
        raise InputError("it holds no model, at most its weights. Write it with `model.save`.")
    with blaming_the_file():
        mend(config := json.loads(attributes["model_config"]))
        return config, json.loads(attributes.get("training_config", "{}")), size


def attributes_of(file: Any, size: int) -> dict[str, Any]:
    """An HDF5 file may point to other files, or declare arrays that it does not hold. Both are refused."""
    claimed, outside = 0, []

    def visit(name: str, link: Any) -> None:
        nonlocal claimed
        if not isinstance(link, h5py.HardLink):
            outside.append(name)
        elif isinstance(found := store[name], h5py.Dataset):
            claimed += found.nbytes
            outside.extend([name] if found.external or found.is_virtual else [])

    try:
        with h5py.File(file, "r") as store:
            store.visititems_links(visit)
            attributes = dict(store.attrs)
    except H5_ERRORS as error:
        raise InputError(f"its weights are damaged or cut short ({error})") from error
    if outside:
        raise InputError(f"{outside[0]!r} among its weights points elsewhere")
    if claimed > 4 * size:  # weights hardly compress
        raise InputError(f"its weights claim a size of {claimed:,} bytes, but it holds only {size:,}")
    return attributes
