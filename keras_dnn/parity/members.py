"""Check parity for every network in one of our own trained models."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.parity.comparison import Comparison
from keras_dnn.parity.networks import DATA_ROWS, choose_row_count, compare_network
from keras_dnn.tables import read_batches
from keras_dnn.tabular.ensemble.averaging import Member
from keras_dnn.tabular.export.formats import graph_inputs, keras_inputs, probe_rows
from keras_dnn.tabular.export.graph import record_graph
from keras_dnn.tabular.export.model_file import load_model
from keras_dnn.tabular.model import TableModel
from scratch_ref.notation import Array

MAX_OUTPUT_WEIGHT = 1e100  # well below 1e154, where a square overflows float64


def load_own_model(path: str | PathLike[str], drop: Iterable[str] | None) -> TableModel:
    """Load a file that `train` wrote. It picks its columns by name, so `drop` must be empty."""
    if drop:
        raise InputError(f"{path} knows which columns it takes, so there is none to drop")
    return load_model(path)


def compare_members(
    model: TableModel, data: Any, examples: int | None, seed: int, reading: dict[str, Any]
) -> Comparison:
    """Run `compare_network` on each member, with the data's first rows or random ones."""
    units = max(sum(member.arch.layer_sizes) for member in model.members)
    m = choose_row_count(units, examples, data)
    X = None if data is None else model.encode(first_rows(model, data, m, reading))
    networks = {f"member{number}": member for number, member in enumerate(model.members, start=1)}
    if model.linear_part:
        networks["linear"] = model.linear_part

    rows = []
    for name, member in networks.items():
        parameters = shrink_huge_output(member).parameters
        comparison = compare_network(member.arch, parameters, X, examples=m, seed=seed, training=False)
        rows += [replace(row, name=f"{name}_{row.name}") for row in comparison]
    return Comparison(rows)


def shrink_huge_output(member: Member) -> Member:
    """Scale down a last layer that carries a huge target's units, or the squared error would overflow."""
    size = max(np.abs(member.parameters[f"{symbol}{member.arch.L}"]).max() for symbol in ("W", "b"))
    if MAX_OUTPUT_WEIGHT < size < np.inf:
        return member.rescaled(np.zeros(1), np.array([1 / size]))
    return member


def first_rows(model: TableModel, data: Any, limit: int, reading: dict[str, Any]) -> Any:
    """Read the first rows of a file or a frame."""
    if not isinstance(data, str | PathLike):
        if not np.ndim(data):  # such as a dict of arrays, which other people's models take
            raise InputError(
                f"a trained table model takes a DataFrame, an array or a path; got a {type(data).__name__}"
            )
        return data[:limit]
    frames: list[pd.DataFrame] = []
    for batch in read_batches(data, model.columns, **reading):
        frames.append(batch.frame)
        if sum(map(len, frames)) >= limit:
            break
    return pd.concat(frames)[:limit]


def export_inputs(
    model: TableModel, data: Any, examples: int | None, reading: dict[str, Any]
) -> dict[str, Array]:
    """Make the inputs of a model's .keras and ONNX files, from the data's first rows or synthetic ones."""
    if data is None:
        return graph_inputs(model, record_graph(model), probe_rows(model))
    return keras_inputs(model, first_rows(model, data, examples or DATA_ROWS, reading))
