"""Vectorised operations on Arrow arrays of text. Masks and numbers come back as NumPy arrays."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def matches(words: pa.Array, pattern: str) -> Mask:
    """Flag the words in which the regular expression is found."""
    return np.asarray(pc.match_substring_regex(words, pattern).fill_null(False))


def any_match(words: pa.Array, pattern: str) -> bool:
    """Tell whether the regular expression is found in any word."""
    return bool(matches(words, pattern).any())


def rows_matching(table: pa.Table, pattern: str) -> Mask:
    """Flag the rows in which the regular expression is found in any cell."""
    found = np.zeros(len(table), bool)
    for column in table.columns:
        found |= matches(column, pattern)
    return found


def is_in(words: pa.Array, *choices: str) -> Mask:
    """Flag the words that equal one of the choices."""
    return np.asarray(pc.is_in(words, pa.array(choices, pa.string())))


def rewrite_all(words: pa.Array, replacements: dict[str, str]) -> pa.Array:
    """Replace each regular expression in turn."""
    for pattern, replacement in replacements.items():
        if any_match(words, pattern):  # searching is far quicker than replacing nothing
            words = pc.replace_substring_regex(words, pattern, replacement)
    return words


def extract_groups(words: pa.Array, pattern: str) -> list[pa.Array]:
    """Return an array for each named group of the pattern, with "" where a word does not match."""
    return [group.fill_null("") for group in pc.extract_regex(words, pattern).flatten()]


def concat(*parts: pa.Array) -> pa.Array:
    """Concatenate arrays of text element by element."""
    return pc.binary_join_element_wise(*parts, "")


def look_up(words: pa.Array, numbers: Mapping[str, float]) -> Floats:
    """Translate words into numbers, with NaN for those that are not in the mapping."""
    positions = pc.index_in(words, pa.array(list(numbers)))
    return to_floats(pa.array(numbers.values()).take(positions))


def to_floats(cells: pa.Array) -> Floats:
    """Cast to float64, with NaN for null. Text that is not a plain number raises ArrowInvalid."""
    numbers = pc.cast(cells, pa.float64(), safe=False)
    if getattr(numbers, "num_chunks", 1) < 2:
        return np.asarray(numbers)
    # Arrow reuses the memory that the text has left, where NumPy would ask the system for more.
    buffer = np.frombuffer(pa.allocate_buffer(8 * len(numbers)), np.float64)
    return np.concatenate([np.asarray(chunk) for chunk in numbers.chunks], out=buffer)
