"""Turn strings into numbers with fitted tables: look a whole cell up, or add up its words and n-grams.

Text is split and compared exactly as Keras' TextVectorization does it, so that the saved graph gives the same
result. `export/graph.py` registers the versions of `look_up` and `sum_terms` that record that graph.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.tables import Levels
from scratch_ref.notation import Array

LARGEST_CODE = 2.0**53  # a float holds every whole number up to here. It also stands for a missing code.
CHUNK_CHARACTERS = 2**16  # tokenised at a time, so that the work stays in the processor's cache
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio

Keys = tuple[str, ...] | tuple[int, ...]  # levels, with "" for a missing cell; or a numeric column's codes


@dataclass(frozen=True)
class Lookup:
    """An embedding table for one column. Row 0 is for an unknown key, and the other rows follow `keys`."""

    column: str
    keys: Keys
    outputs: tuple[str, ...]  # a name for each column of the table
    table: Array = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @cached_property
    def rows(self) -> dict[Any, int]:
        """The row of the table for each key."""
        return {key: row for row, key in enumerate(self.keys, start=1)}

    @cached_property
    def code_index(self) -> pd.Index:
        """Numeric keys as an index, to look many up at once."""
        return ready_index(self.keys, np.int64)


@dataclass(frozen=True)
class Terms:
    """A vocabulary of words or, given `lengths`, of character n-grams of those lengths.

    Each term has a row in the table: what it adds to each output, and lastly what it adds to the squared
    length of its text's TF-IDF vector.
    """

    lengths: tuple[int, ...]
    keys: tuple[str, ...]
    table: Array = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @cached_property
    def index(self) -> pd.Index:
        """The terms in the form in which `tokenize` gives them."""
        if not self.lengths:
            return ready_index([key.encode() for key in self.keys], object)
        return ready_index([ngram_hashes(code_points(key), len(key))[0] for key in self.keys], np.uint64)

    def occurrences(self, texts: Sequence[str]) -> Iterator[tuple[Array, Array]]:
        """Find which terms each text holds, a chunk of texts at a time.

        A chunk is given like a CSR matrix: the terms' positions, text after text, and where each text starts.
        """
        size = len(self.keys)
        chunk_of_text = np.cumsum([len(text) for text in texts]) // CHUNK_CHARACTERS
        starts = np.flatnonzero(np.diff(chunk_of_text, prepend=-1))
        for start, stop in pairwise([*starts, len(texts)]):
            chunk = texts[start:stop]
            text_of_token, tokens = tokenize(chunk, self.lengths)
            positions = self.index.get_indexer(tokens)
            # One integer stands for each pair of a text and a known term, so one sort orders them by both.
            pairs = np.sort((text_of_token * size + positions)[positions >= 0])
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # a term counts once, however often it comes
            yield pairs % size, np.searchsorted(pairs, size * np.arange(len(chunk) + 1))


@dataclass(frozen=True)
class Text:
    """The encoding of one text column: a vocabulary of words, one of n-grams, or both."""

    column: str
    outputs: tuple[str, ...]
    terms: tuple[Terms, ...]


@dataclass(frozen=True)
class Cross:
    """The target encoding of two columns together, with a row for each pair of their values."""

    columns: tuple[str, ...]
    values: tuple[Keys, ...]  # of each column
    lookup: Lookup = field(default_factory=lambda: Lookup("", (), ()))  # by `codes`, once it is fitted

    @cached_property
    def digits(self) -> list[Lookup]:
        """The tables that `codes` reads."""
        return digit_lookups(self.columns, self.values)

    def codes(self, cells: list[Any]) -> Any:
        """Give each row a number for its pair of values."""
        return joint_codes(cells, self.digits)


def ready_index(keys: Sequence[Any], dtype: type) -> pd.Index:
    """Make an index that threads can share. pandas fills its hash table on first use, with no lock."""
    index = pd.Index(keys, dtype=dtype)
    index.get_indexer(index[:1].append(index[:1]))  # a target equal to the index would take a shortcut
    return index


def digit_lookups(columns: Sequence[str], values: Sequence[Keys]) -> list[Lookup]:
    """Make tables that turn each column's values into one digit of a number. An unknown value gives 0."""
    lookups = []
    place = 1.0
    for column, keys in zip(columns, values, strict=True):
        lookups.append(Lookup(column, keys, ("digit",), place * np.arange(len(keys) + 1)[:, None]))
        place *= len(keys) + 1
    return lookups


def joint_codes(cells: list[Any], digits: list[Lookup]) -> Any:
    """Number each row's combination of values in several columns, by adding up their `digit_lookups`."""
    first, *others = (look_up(column, lookup) for column, lookup in zip(cells, digits, strict=True))
    return sum(others, start=first)


@singledispatch
def look_up(cells: Any, lookup: Lookup) -> Any:
    """Give each cell's row of the table. The cells are `Levels`, or a column of codes from `as_code`."""
    if not isinstance(cells, Levels):
        return lookup.table[lookup.code_index.get_indexer(cells[:, 0].astype(np.int64)) + 1]
    codes, names = codes_and_names(cells)
    row_of_level = np.array([lookup.rows.get(name, 0) for name in names], np.intp)
    return lookup.table[row_of_level[codes]]


@singledispatch
def sum_terms(cells: Any, terms: Terms) -> Any:
    """Sum, for each cell, the table's rows for the terms in it."""
    found, codes = np.unique(cells.codes, return_inverse=True)
    sums = []
    for positions, starts in terms.occurrences(level_names(cells, found)):
        sums += [terms.table[in_text].sum(axis=0) for in_text in np.split(positions, starts[1:-1])]
    return np.array(sums)[codes]


@singledispatch
def take_rows(positions: Any, table: Array) -> Any:
    """Give the table's row at each position. Those are one column of whole numbers, as floats."""
    return table[positions[:, 0].astype(np.intp)]


def as_code(numbers: Any) -> Any:
    """Round numbers down to whole ones that fit in 64 bits. A missing value becomes LARGEST_CODE."""
    filled = np.where(np.isnan(numbers), LARGEST_CODE, numbers)
    return np.floor(np.clip(filled, -LARGEST_CODE, LARGEST_CODE))


def codes_and_names(cells: Levels) -> tuple[Array, list[str]]:
    """Give codes and names such that `names[code]` is each cell's text, with "" for a missing cell.

    Where there are more levels than rows, only those that occur are named, which keeps a small batch fast.
    """
    if len(cells.names) <= len(cells.codes):
        return cells.codes, [*cells.names, ""]  # a missing cell's code is −1
    found, codes = np.unique(cells.codes, return_inverse=True)
    return codes, level_names(cells, found)


def level_names(cells: Levels, codes: Array) -> list[str]:
    """Name the levels that have these codes, with "" for a missing cell."""
    return [cells.names[code] if code >= 0 else "" for code in codes.tolist()]


def ascii_lower(text: str) -> bytes:
    """Encode text as UTF-8 in lower case. Only A to Z change, as in Keras."""
    return text.encode(errors="replace").lower()


def code_points(text: str) -> Array:
    """Give the Unicode code point of each character of the lowered text."""
    return np.frombuffer(ascii_lower(text).decode().encode("utf-32-le"), np.uint32)


def ngram_hashes(characters: Array, length: int) -> Array:
    """Hash each run of `length` code points to 64 bits, which are far quicker to look up than a string."""
    hashes = np.full(max(len(characters) - length + 1, 0), length, np.uint64)
    for k in range(length):
        hashes = hashes * HASH_MULTIPLIER + characters[k : k + len(hashes)]
    return hashes


def tokenize(texts: Sequence[str], lengths: Sequence[int]) -> tuple[Array, Array]:
    """Split texts into words or, given `lengths`, into hashed character n-grams.

    Return the position of the text that each token is in, and the tokens.
    """
    positions = np.arange(len(texts))
    if not lengths:
        words = [ascii_lower(text).split() for text in texts]
        return np.repeat(positions, list(map(len, words))), np.fromiter(chain(*words), object)

    # Hash all the texts as one string, and drop the n-grams that span two of them.
    characters = code_points("".join(texts))
    text_of_character = np.repeat(positions, list(map(len, texts)))
    text_of_token = []
    tokens = []
    for length in lengths:
        hashes = ngram_hashes(characters, length)
        starts_in = text_of_character[: len(hashes)]
        in_one_text = starts_in == text_of_character[length - 1 :]
        text_of_token.append(starts_in[in_one_text])
        tokens.append(hashes[in_one_text])
    return np.concatenate(text_of_token), np.concatenate(tokens)
