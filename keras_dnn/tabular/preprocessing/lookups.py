"""The two ways from a string to numbers: look the whole cell up, or add up what its words and pieces hold.

Both cut and compare text exactly as Keras' TextVectorization does, so that the saved graph can repeat them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.tables import Levels
from scratch_ref.notation import Array

LARGEST_CODE = 2.0**53
CHUNK_TEXTS = 512
MIXER = np.uint64(0x9E3779B97F4A7C15)  # spreads the characters of a piece over its 64-bit key


@dataclass(frozen=True)
class Lookup:
    """Row 0 of the table is for an unknown key, and the others follow the keys."""

    column: str
    keys: tuple[str, ...] | tuple[int, ...]  # levels, with "" for a gap; or a numeric column's codes
    outputs: tuple[str, ...]  # a name for each column of the table
    table: Array = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @cached_property
    def rows(self) -> dict[Any, int]:
        return {key: row for row, key in enumerate(self.keys, start=1)}

    @cached_property
    def codes(self) -> pd.Index:
        return pd.Index(self.keys, dtype=np.int64)


@dataclass(frozen=True)
class Terms:
    """The words of a text column or, given `lengths`, its runs of so many characters.

    Each has a row in the table: what it adds to the outputs, and lastly to the squared length of its text.
    """

    lengths: tuple[int, ...]
    keys: tuple[str, ...]
    table: Array = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @cached_property
    def index(self) -> pd.Index:
        if not self.lengths:
            return pd.Index([key.encode() for key in self.keys], dtype=object)
        return pd.Index([piece_keys(characters(key), len(key))[0] for key in self.keys], dtype=np.uint64)

    def found_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The positions of the terms in each text, one text after another, and where each text's begin."""
        owners, keys = cut(texts, self.lengths)
        positions, size = self.index.get_indexer(keys), len(self.keys)
        pairs = np.sort((owners * size + positions)[positions >= 0])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # a term counts once, however often it comes
        return pairs % size, np.searchsorted(pairs, size * np.arange(len(texts) + 1))


@dataclass(frozen=True)
class Text:
    column: str
    outputs: tuple[str, ...]
    terms: tuple[Terms, ...]


@singledispatch
def look_up(cells: Any, lookup: Lookup) -> Any:
    if not isinstance(cells, Levels):
        return lookup.table[lookup.codes.get_indexer(cells[:, 0].astype(np.int64)) + 1]
    codes, names = present(cells)
    return lookup.table[np.array([lookup.rows.get(name, 0) for name in names], np.intp)[codes]]


@singledispatch
def add_up(cells: Any, terms: Terms) -> Any:
    """For each cell, the sum of the rows of its terms."""
    codes, texts = present(cells)
    sums = []
    for start in range(0, len(texts), CHUNK_TEXTS):
        positions, starts = terms.found_in(texts[start : start + CHUNK_TEXTS])
        sums += [terms.table[own].sum(axis=0) for own in np.split(positions, starts[1:-1])]
    return np.array(sums)[codes]


def as_code(numbers: Any) -> Any:
    """A whole number that fits in 64 bits, whatever the cell holds. A gap is no code."""
    filled = np.where(np.isnan(numbers), LARGEST_CODE, numbers)
    return np.floor(np.minimum(np.maximum(filled, -LARGEST_CODE), LARGEST_CODE))


def present(cells: Levels) -> tuple[Array, list[str]]:
    """With "" for a gap. A few rows of a column with many levels keep only their own."""
    if len(cells.names) <= len(cells.codes):
        return cells.codes, [*cells.names, ""]
    found, codes = np.unique(cells.codes, return_inverse=True)
    return codes, [cells.names[code] if code >= 0 else "" for code in found.tolist()]


def lowered(text: str) -> bytes:
    """Only A to Z change, as in Keras."""
    return text.encode(errors="replace").lower()


def characters(text: str) -> Array:
    return np.frombuffer(lowered(text).decode().encode("utf-32-le"), np.uint32)


def piece_keys(codes: Array, length: int) -> Array:
    """A number for each run of `length` characters, which is far quicker to look up than a string."""
    keys = np.full(max(len(codes) - length + 1, 0), length, np.uint64)
    for k in range(length):
        keys = keys * MIXER + codes[k : k + len(keys)]
    return keys


def cut(texts: Sequence[str], lengths: Sequence[int]) -> tuple[Array, Array]:
    """For every word, or every piece of these lengths: which text it is in, and its key."""
    numbers = np.arange(len(texts))
    if not lengths:
        words = [lowered(text).split() for text in texts]
        keys = np.fromiter((word for own in words for word in own), object)
        return np.repeat(numbers, [len(own) for own in words]), keys
    codes, owner = characters("".join(texts)), np.repeat(numbers, [len(text) for text in texts])
    owners, pieces = [], []
    for length in lengths:
        keys = piece_keys(codes, length)
        within = owner[: len(keys)] == owner[length - 1 :]
        owners.append(owner[: len(keys)][within])
        pieces.append(keys[within])
    return np.concatenate(owners), np.concatenate(pieces)
