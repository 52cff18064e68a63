"""Export a model for Keras, ONNX Runtime or TensorFlow Serving."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, warn
from keras_dnn.files import AnyPath, check_output, located, writing, writing_folder
from keras_dnn.tables import Levels
from keras_dnn.tabular.export.graph import GraphNode, RecordedGraph, record_graph
from keras_dnn.tabular.export.to_keras import config_of
from keras_dnn.tabular.labels import labels_of, with_usual_spellings
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.prediction import as_model
from keras_dnn.tabular.preprocessing.encoder import number_features
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns, to_inputs
from keras_dnn.tabular.preprocessing.lookups import present
from scratch_ref.notation import Array

PROBE_ROWS = 200
TOLERANCE = 1e-5  # of the largest answer


def export(model: Any, path: AnyPath) -> dict[str, str]:
    """Write an ONNX file if `path` ends in .onnx, or else a SavedModel folder. Return each column's input.

    `model` is a fitted estimator or the path of a saved one. Nothing is written unless the exported model
    answers as this one does.
    """
    is_onnx = os.fspath(path).lower().endswith(".onnx")
    if is_onnx:
        check_output(path, model if isinstance(model, str | os.PathLike) else None)
    elif Path(path).suffix and not Path(path).suffix[1:].isdigit() and not located(path).is_dir():
        raise InputError(f"Export to a file that ends in .onnx, or to a folder for a SavedModel; got {path}.")
    trained = with_usual_spellings(as_model(model))
    graph, inputs = record_graph(trained), probes(trained)
    names = input_names(graph)
    columns = {names[name]: values for name, values in raw_columns(trained, inputs).items()}
    if is_onnx:
        content, answers = _through_onnx(trained, graph, columns)
        _check(trained, inputs, answers)
        with writing(path) as stream:
            stream.write(content)
        return names

    from keras_dnn.tabular.export.saved_model import signature_names, write_saved_model

    with writing_folder(path, "saved_model.pb") as draft:
        _check(trained, inputs, write_saved_model(_assembled(graph), draft, columns))
    plain = signature_names(list(columns))
    return {column: plain[name] for column, name in names.items()}


def keras_inputs(model: Any, frame: pd.DataFrame) -> dict[str, Array]:
    """The frame's columns as the saved graph and its exports take them."""
    trained = as_model(model)
    names = input_names(record_graph(trained))
    return {
        names[name]: x for name, x in raw_columns(trained, to_inputs(frame, trained.columns, warn)).items()
    }


def keras_model(model: TableModel, raw: bool = True) -> Any:
    return _assembled(record_graph(with_usual_spellings(model) if raw else model, raw))


def input_names(graph: RecordedGraph) -> dict[str, str]:
    return (
        {}
        if isinstance(graph.inputs, GraphNode)
        else {column: node.name for column, node in graph.inputs.items()}
    )


def raw_columns(model: TableModel, inputs: Inputs) -> dict[str, Array]:
    columns = {
        c.name: inputs.numbers[:, [j]].astype(float) for j, c in enumerate(numeric_columns(model.columns))
    }
    for name, cells in inputs.strings.items():
        codes, texts = present(cells)
        columns[name] = np.array(texts, object)[codes, None]
    return {column.name: columns[column.name] for column in in_use(model.columns)}


def probes(model: TableModel) -> Inputs:
    """Rows that try each part of the encoding: usual and far-off numbers, gaps, known and unknown strings."""
    encoder, random = model.encoder, np.random.default_rng(0)
    lookups = [*encoder.one_hots, *encoder.target_encodings, *filter(None, [encoder.subject])]

    def keys(name: str) -> list[Any]:
        own = [lookup.keys for lookup in lookups if lookup.column == name]
        return [some[k] for some in own for k in random.integers(len(some), size=20) if some[k] != ""]

    owners = [feature.column for feature in number_features(model.columns)]
    numbers = np.empty((PROBE_ROWS, len(numeric_columns(model.columns))))
    for j, column in enumerate(numeric_columns(model.columns)):
        number = encoder.numbers[owners.index(column.name)]
        spread = column.period or 1 / (number.scale or 1)
        usual = number.centre + spread * random.normal(size=40) * random.choice([1, 1, 1, 10], 40)
        numbers[:, j] = random.choice([*usual, *keys(column.name), np.nan], PROBE_ROWS)

    strings = {}
    for column in in_use(model.columns):
        if column.kind in ("categorical", "text"):
            terms = [
                key
                for text in encoder.texts
                if text.column == column.name
                for t in text.terms
                for key in t.keys
            ]
            texts = [
                " ".join(terms[k] for k in random.integers(len(terms), size=9))
                for _ in range(20 * bool(terms))
            ]
            names = sorted({*texts, *keys(column.name), "never seen"})
            strings[column.name] = Levels(random.integers(-1, len(names), PROBE_ROWS), names)
    return Inputs(numbers, strings)


def _assembled(graph: RecordedGraph) -> Any:
    from keras_dnn.tabular.export.saved_model import assemble

    weights = {node.name: [weight.get() for weight in node.weights] for node in graph.nodes if node.weights}
    return assemble(config_of(graph), weights)


def _through_onnx(model: TableModel, graph: RecordedGraph, columns: dict[str, Array]) -> tuple[bytes, Array]:
    try:
        import onnxruntime

        from keras_dnn.tabular.export.to_onnx import to_onnx
    except ImportError:
        raise InputError(
            "Exporting to ONNX needs two more packages. Run: pip install onnx onnxruntime"
        ) from None
    metadata = {"task": model.task, "labels": json.dumps(labels_of(model))}
    metadata |= {"threshold": repr(model.cutoff)} if model.task == "binary" else {}
    content = to_onnx(graph, model.units, metadata).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, session.run(None, columns)[0]


def _check(model: TableModel, inputs: Inputs, answers: Array) -> None:
    expected = model.outputs(inputs)
    if not (gap := np.abs(answers - expected).max()) <= TOLERANCE * np.abs(expected).max():
        raise RuntimeError(
            f"The exported model's answers are up to {gap:.3g} from ours, so nothing was written."
        )
