"""A model leaves home, for Keras, ONNX Runtime or TensorFlow Serving; and its weights come back."""

import json
import os
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, warn
from keras_dnn.files import AnyPath, check_output, located, writing, writing_folder
from keras_dnn.tables import Levels
from keras_dnn.tabular.encoding.encoder import number_features
from keras_dnn.tabular.encoding.lookups import present
from keras_dnn.tabular.encoding.raw import Inputs, in_use, measured, to_inputs
from keras_dnn.tabular.graph.for_keras import config_of
from keras_dnn.tabular.graph.nodes import Graph, Node, record
from keras_dnn.tabular.labels import labels_of, with_usual_spellings
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_file import read_saved
from keras_dnn.tabular.model_file.archive import WEIGHTS, opened
from keras_dnn.tabular.model_file.hdf5 import check_finite, fill_by_name
from keras_dnn.tabular.prediction import as_model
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
    graph, inputs = record(trained), probes(trained)
    names = input_names(graph)
    columns = {names[name]: values for name, values in raw_columns(trained, inputs).items()}
    if is_onnx:
        content, answers = _through_onnx(trained, graph, columns)
        _check(trained, inputs, answers)
        with writing(path) as stream:
            stream.write(content)
        return names

    from keras_dnn.network.serving import signature_names, write_saved_model

    with writing_folder(path, "saved_model.pb") as draft:
        _check(trained, inputs, write_saved_model(_assembled(graph), draft, columns))
    plain = signature_names(list(columns))
    return {column: plain[name] for column, name in names.items()}


def keras_inputs(model: Any, frame: pd.DataFrame) -> dict[str, Array]:
    """The frame's columns as the saved graph and its exports take them."""
    trained = as_model(model)
    names = input_names(record(trained))
    return {
        names[name]: x for name, x in raw_columns(trained, to_inputs(frame, trained.columns, warn)).items()
    }


def keras_model(model: TableModel, raw: bool = True) -> Any:
    return _assembled(record(with_usual_spellings(model) if raw else model, raw))


def adopt(model: Any, tuned: Any) -> Any:
    """An estimator like `model`, with the weights of `tuned`: its Keras model, live or as Keras saved it."""
    from keras_dnn.tabular.estimators import fitted_estimator

    if isinstance(model, str | os.PathLike):
        trained, parameters, named = read_saved(model)
    else:
        trained, parameters, named = as_model(model), model.get_params(), hasattr(model, "feature_names_in_")
    # The errors on held-out rows were those of the old weights.
    trained = replace(deepcopy(trained), margins=None)
    members = [node for node in record(trained, raw=False).nodes if node.weights and node.trainable]
    if isinstance(tuned, str | os.PathLike):
        try:
            with opened(tuned, ours=False) as archive:
                fill_by_name(archive.read(WEIGHTS), members)
        except InputError as error:
            raise error.after(f"cannot take this model's weights from {tuned}: ") from error
    elif not hasattr(tuned, "layers"):
        raise TypeError(f"Give a Keras model, or the path of a saved one; got {type(tuned).__name__}.")
    else:
        layers = {layer.name: layer for layer in tuned.layers}
        for node in members:
            values = layers[node.name].get_weights() if node.name in layers else []
            if [v.shape for v in values] != [weight.get().shape for weight in node.weights]:
                raise InputError(f"The Keras model has no layer {node.name} of this model's size.")
            for weight, array in zip(node.weights, values, strict=True):
                weight.set(array)
    for member in trained.members:
        check_finite(member.parameters)
    return fitted_estimator(trained, parameters, named)


def input_names(graph: Graph) -> dict[str, str]:
    return (
        {} if isinstance(graph.inputs, Node) else {column: node.name for column, node in graph.inputs.items()}
    )


def raw_columns(model: TableModel, inputs: Inputs) -> dict[str, Array]:
    columns = {c.name: inputs.numbers[:, [j]].astype(float) for j, c in enumerate(measured(model.columns))}
    for name, cells in inputs.strings.items():
        codes, texts = present(cells)
        columns[name] = np.array(texts, object)[codes, None]
    return {column.name: columns[column.name] for column in in_use(model.columns)}


def probes(model: TableModel) -> Inputs:
    """Rows that try each part of the encoding: usual and far-off numbers, gaps, known and unknown strings."""
    encoder, random = model.encoder, np.random.default_rng(0)
    lookups = [*encoder.one_hots, *encoder.effects, *filter(None, [encoder.subject])]

    def keys(name: str) -> list[Any]:
        own = [lookup.keys for lookup in lookups if lookup.column == name]
        return [some[k] for some in own for k in random.integers(len(some), size=20) if some[k] != ""]

    owners = [feature.column for feature in number_features(model.columns)]
    numbers = np.empty((PROBE_ROWS, len(measured(model.columns))))
    for j, column in enumerate(measured(model.columns)):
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


def _assembled(graph: Graph) -> Any:
    from keras_dnn.network.serving import assemble

    weights = {node.name: [weight.get() for weight in node.weights] for node in graph.nodes if node.weights}
    return assemble(config_of(graph), weights)


def _through_onnx(model: TableModel, graph: Graph, columns: dict[str, Array]) -> tuple[bytes, Array]:
    try:
        import onnxruntime

        from keras_dnn.tabular.graph.for_onnx import to_onnx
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
