"""Parity for one of our own trained models."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.parity.comparison import Comparison
from keras_dnn.parity.networks import compare_network, row_count
from keras_dnn.tables import read_batches
from keras_dnn.tabular.ensemble.averaging import Member
from keras_dnn.tabular.model import TableModel
from scratch_ref.notation import Array

HUGE = 1e100


def compare_members(
    model: TableModel, data: Any, examples: int | None, seed: int, reading: dict[str, Any]
) -> Comparison:
    m = row_count(max(sum(member.arch.layer_sizes) for member in model.members), examples, data)
    rows = None if data is None else encoded_rows(model, data, m, reading)
    networks = {f"member{number}": member for number, member in enumerate(model.members, start=1)}
    networks |= {"linear": model.linear_part} if model.linear_part else {}
    return Comparison(
        replace(row, name=f"{name}_{row.name}")
        for name, member in networks.items()
        for row in compare_network(
            member.arch, in_range(member).parameters, rows, examples=m, seed=seed, training=False
        )
    )


def in_range(member: Member) -> Member:
    """The last layer carries the target's units. With a huge target, a squared error would overflow."""
    size = max(np.abs(member.parameters[f"{symbol}{member.arch.L}"]).max() for symbol in "Wb")
    return member.rescaled(np.zeros(1), np.array([1 / size])) if HUGE < size < np.inf else member


def encoded_rows(model: TableModel, data: Any, most: int, reading: dict[str, Any]) -> Array:
    """Our own model knows which columns it takes, and how to encode them."""
    if not isinstance(data, str | PathLike):
        return model.encode(data[:most])
    frames: list[pd.DataFrame] = []
    for batch in read_batches(data, model.columns, **reading):
        frames.append(batch.frame)
        if sum(map(len, frames)) >= most:
            break
    return np.vstack([model.encode(frame) for frame in frames])[:most]
