"""One .keras file: Keras' own archive, plus a description of the table. docs/model-file.md has the format.

Neither saving nor loading needs TensorFlow. Loading runs no code from the file, and trusts no size in it.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.files import AnyPath, check_output, replacing
from keras_dnn.tabular.export.graph import record_graph
from keras_dnn.tabular.export.model_file.archive import DESCRIPTION, GRAPH, METADATA, WEIGHTS, Archive, opened
from keras_dnn.tabular.export.model_file.description import FORMAT_VERSION, Description
from keras_dnn.tabular.export.model_file.hdf5 import check_finite, fill, weights_file
from keras_dnn.tabular.export.model_file.records import revived, stored
from keras_dnn.tabular.export.to_keras import check_config, config_of, filed
from keras_dnn.tabular.labels import with_usual_spellings
from keras_dnn.tabular.model import TableModel

OLDEST_KERAS = "3.12.0"  # whose terms the file keeps to


class Saved(NamedTuple):
    model: TableModel
    estimator_parameters: dict[str, Any]
    named: bool  # whether the training data had column names


def check_model_path(path: AnyPath, *inputs: AnyPath | None) -> None:
    check_output(path, *inputs)
    if not Path(path).name.endswith(".keras"):
        raise InputError(f"a model's name must end in .keras, or Keras will not open it; got {path}")


def save_model(
    model: TableModel, estimator_parameters: Mapping[str, Any], path: AnyPath, *, named: bool = True
) -> None:
    check_model_path(path)
    content = to_bytes(model, estimator_parameters, named)
    with replacing(path) as draft:
        draft.write_bytes(content)


def subject_notices(model: TableModel) -> list[Notice]:
    """Say so if saving this model writes down its subjects' codes."""
    if (subject := model.encoder.subject) is None:
        return []
    text = (
        f"The model file holds the {len(subject.keys):,} codes in {subject.column!r}, each with its offset. "
        "To leave them out, train with "
    )
    return [Notice(text, Option("subject_offsets", False), ".", topic="subject codes", column=subject.column)]


def to_bytes(model: TableModel, estimator_parameters: Mapping[str, Any], named: bool) -> bytes:
    model = with_usual_spellings(model)
    description = Description.of(model, estimator_parameters, named)
    description.check()  # never write what could not be read back
    for member in model.members:
        check_finite(member.parameters)
    graph, described = record_graph(model), stored(description)
    described["columns"] = described["encoder"].pop("columns")
    entries = {
        METADATA: {"keras_version": OLDEST_KERAS, "date_saved": f"{datetime.now():%Y-%m-%d@%H:%M:%S}"},
        GRAPH: config_of(graph),
        DESCRIPTION: described,
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, json.dumps(content, allow_nan=False))
        archive.writestr(WEIGHTS, weights_file(filed(graph)))
    return buffer.getvalue()


def from_bytes(content: bytes) -> Saved:
    return _read(Archive(zipfile.ZipFile(io.BytesIO(content)), len(content)))


def load_model(path: AnyPath) -> TableModel:
    return read_saved(path).model


def read_saved(path: AnyPath) -> Saved:
    try:
        with opened(path) as archive:
            return _read(archive)
    except InputError as error:
        raise error.after(f"cannot load {path}: ") from error


def _read(archive: Archive) -> Saved:
    found = archive.json(DESCRIPTION)
    version = revived(int, found.get("format_version"), "format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"it has the newer format version {version}, and this keras-dnn reads up to {FORMAT_VERSION}. "
            "Upgrade keras-dnn."
        )
    found["encoder"] = revived(dict, found.get("encoder"), "encoder") | {
        "columns": found.pop("columns", None)
    }
    if version == 2:  # it had other names for these two
        found["conformal"] = found.pop("margins", None)
        found["encoder"]["target_encodings"] = found["encoder"].pop("effects", [])
    description: Description = revived(Description, found, "the description")
    description.check()
    weights = archive.read(WEIGHTS)
    if 8 * description.size > len(weights):
        raise InputError(
            f"it claims a size of {description.size:,} parameters, but holds only {len(weights):,} bytes."
        )

    model = description.blank_model()
    graph = record_graph(model, raw=version > 1)  # format 1 began at the encoded matrix
    check_config(archive.json(GRAPH), graph)
    fill(weights, filed(graph))
    for member in model.members:
        check_finite(member.parameters)
    return Saved(model, description.estimator_parameters(), description.named)
