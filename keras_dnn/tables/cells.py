"""One column of cells, with views of it that are computed once and only if needed."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Option
from keras_dnn.tables.dates import Times, mask_placeholders, read_iso
from keras_dnn.tables.levels import MISSING_VALUE
from keras_dnn.tables.names import PADDING
from keras_dnn.tables.numbers import are_whole
from keras_dnn.tables.strings import Floats, Mask, any_match, matches, to_floats

Parsed = TypeVar("Parsed")
MISSING = pa.array(sorted(MISSING_VALUE))
MAX_EXACT_INTEGER = 2**53  # up to here, a float holds every whole number


def spell(value: object) -> str:
    """Write a typed value as a text file would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    text = "" if value is None else str(value)
    return text.removesuffix(" 00:00:00") if hasattr(value, "hour") else text


def to_words(text: pa.Array) -> pa.Array:
    """Normalise text for the parsers: stripped, in lower case, and null for the likes of "NA"."""
    foreign = ~np.asarray(pc.string_is_ascii(text).fill_null(True))
    if foreign.any():
        # A raised digit is a footnote, which would pass for a digit once it is normalised.
        cells = pc.replace_substring_regex(text.filter(foreign), r"(\d)[⁰¹²³⁴-⁹]+$", r"\1*").tolist()
        normal = [unicodedata.normalize("NFKC", cell) for cell in cells]  # Arrow's leaves ä decomposed
        text = pc.replace_with_mask(text, foreign, pa.array(normal, pa.string()))
    words = pc.utf8_lower(pc.utf8_trim(text, PADDING))
    return pc.if_else(pc.is_in(words, MISSING), None, words)


class Cells:
    """One column of a table, as text or with the type that its source gave it.

    Some views have an entry for each row. Others have one for each distinct spelling, so that text is parsed
    only once: `result[cells.codes]` spreads such a result over the rows. For messages, `lines` say where each
    row is, and `place` is "line" or "row".
    """

    def __init__(
        self, array: pa.ChunkedArray, lines: NDArray[np.int64] | None = None, place: str = "row"
    ) -> None:
        self.array = array
        self._lines = lines
        self.place = place
        self.is_text = pa.types.is_string(array.type)
        self.is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
        self.is_boolean = pa.types.is_boolean(array.type)
        self.is_duration = pa.types.is_duration(array.type)
        self.is_date = pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
        self._parsed: dict[object, Any] = {}
        self.levels: dict[object, Any] = {}  # the cache of `values.as_levels`

    # The rows

    @cached_property
    def plain(self) -> Floats | None:
        """The rows as floats, or None unless all are bare numbers, without units or thousands marks."""
        if self.is_duration:
            return np.asarray(np.asarray(self.array) / np.timedelta64(1, "s"))
        if not self.is_text:
            return None if self.is_date else to_floats(self.array)
        few = self.array[:5000].drop_null()[:20]  # a cast is slow to fail, so it is tried on these first
        with suppress(pa.ArrowInvalid):
            to_floats(few)
            return to_floats(self.array)
        with suppress(pa.ArrowInvalid):  # again, without padding and words such as "NA"
            to_floats(to_words(few.combine_chunks()))
            return to_floats(pa.chunked_array(map(to_words, self.array.chunks), pa.string()))
        return None

    @cached_property
    def times(self) -> Times | None:
        """The rows as dates, if they are typed so, or all are written in ISO 8601."""
        if self.is_date:
            return mask_placeholders(np.asarray(pc.cast(self.array, pa.timestamp("us"), safe=False)))
        if self.is_text and self.array.null_count < len(self.array):
            return read_iso(self.array)
        return None

    @property
    def blank(self) -> Mask:
        """A flag for each row whose cell is empty."""
        return np.asarray(self.array.is_null(nan_is_null=True))

    @property
    def written(self) -> pa.Array:
        """The rows as text, exactly as they were written."""
        return self.array.fill_null("") if self.is_text else self.spellings.take(self.codes)

    @property
    def shows_points(self) -> bool:
        """Whether the first rows have a point that cannot be a thousands mark."""
        return any_match(self.array[:200], r"\.(\d\d?|\d{4,})$|^-?0\.")

    @cached_property
    def are_codes(self) -> bool:
        """Whether these are codes: `may_be_codes` holds, and not just for a few zero-padded measurements."""
        if not self.may_be_codes:
            return False
        rows = len(self.array)
        padded_rows = self.counts[matches(self.words, r"^0\d+$")].sum()
        is_stray = 0 < padded_rows <= max(1, rows / 100) and len(self.counts) > 10
        have_one_length = len(pc.utf8_length(self.words).drop_null().unique()) == 1
        are_like_postcodes = have_one_length and 2 * len(self.counts) <= rows
        return bool(not is_stray or are_like_postcodes)

    @cached_property
    def may_be_codes(self) -> bool:
        """Whether these are whole numbers with leading zeros, or repeated ones too long for a float."""
        values = self.plain
        if values is None:
            return any_match(self.words, r"^0\d+$") and not any_match(self.words, r"\d[.,]\d")
        if not (self.is_text or pa.types.is_integer(self.array.type)) or not are_whole(values):
            return False
        if np.fmax.reduce(values, initial=0) >= MAX_EXACT_INTEGER and 2 * len(self.counts) <= len(values):
            return any_match(self.words, r"^\d{16,24}$")
        # Searching for leading zeros is slow. There are none if the text is no longer than the numbers'
        # digits, and otherwise only the cells that sort before "1" can have one.
        if not self.is_text or pc.sum(pc.binary_length(self.array)).as_py() == _count_digits(values):
            return False
        suspects = (values > 0) & np.asarray(pc.less(self.array, "1").fill_null(False))
        return any_match(self.array.filter(suspects), r"^\s*0\d+\s*$")

    # The distinct spellings

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return pc.dictionary_encode(self.array, null_encoding="encode").combine_chunks()

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """The position in `spellings` of each row's cell."""
        return np.asarray(self._encoded.indices)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The number of rows with each spelling."""
        return np.bincount(self.codes)

    @cached_property
    def spellings(self) -> pa.Array:
        """The distinct cells as text, in order of appearance."""
        distinct = self._encoded.dictionary
        if self.is_text or pa.types.is_integer(distinct.type):
            return distinct.cast(pa.string()).fill_null("")
        return pa.array([spell(value) for value in distinct.to_pylist()], pa.string())

    @cached_property
    def words(self) -> pa.Array:
        """The spellings as `to_words` normalises them."""
        return to_words(self.spellings)

    @cached_property
    def first_words(self) -> pa.Array:
        """A sample of the words that is large enough to rule a format out."""
        top = Cells(self.array[:1000]) if len(self.array) > 1000 else self
        words = to_words(top.spellings[:250]).drop_null()
        return words if len(words) > 20 else to_words(self.spellings[:250]).drop_null()

    @cached_property
    def filled(self) -> Mask:
        """A flag for each spelling that does not stand for a missing value."""
        return np.asarray(self.words.is_valid())

    def parsed(self, parse: Callable[[pa.Array], Parsed]) -> Parsed:
        """Return `parse(self.words)`, from a cache."""
        if parse not in self._parsed:
            self._parsed[parse] = parse(self.words)
        return self._parsed[parse]  # type: ignore[no-any-return]

    # For messages

    def first_row(self, spellings: Mask) -> int:
        """Find the first row that holds one of the flagged spellings."""
        return int(spellings[self.codes].argmax())

    def line(self, row: int) -> int:
        """Return a row's line in the file, or its position from 1."""
        return row + 1 if self._lines is None else int(self._lines[row])

    def where(self, row: int) -> str:
        """Say where a row is, as in "line 7"."""
        return f"{self.place} {self.line(row)}"

    def quote(self, row: int) -> str:
        """Quote the start of a row's cell."""
        text = spell(self.array[row].as_py()).strip(PADDING)
        return repr(text if len(text) <= 40 else text[:40] + "…")

    def cite(self, name: str, row: int) -> str:
        """Name a cell by its column, line and content."""
        return f"Column {name!r}, {self.where(row)}: {self.quote(row)}"

    def error(self, name: str, row: int, *parts: str | Option) -> InputError:
        """Make an InputError that cites a cell, and goes on with `parts`."""
        return InputError(f"{self.cite(name, row)} ", *parts, column=name, line=self.line(row))


def pack_numbers(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert text to floats, which take far less memory, unless that would lose information."""
    cells = Cells(array)
    if not cells.is_text or cells.plain is None:
        return array
    is_exact = np.fmax.reduce(np.abs(cells.plain), initial=0) < MAX_EXACT_INTEGER
    is_unambiguous = cells.shows_points or not pc.any(pc.match_substring(array, ".")).as_py()
    if is_exact and is_unambiguous and not cells.may_be_codes:
        return pa.chunked_array([cells.plain])
    return array


def concat_parts(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join the parts of a column. The result is text again unless all of them could be packed."""
    if len({part.type for part in parts}) > 1:
        parts = [part if part.type == pa.string() else _unpack_numbers(part) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _unpack_numbers(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn floats back into text, writing whole numbers out in full."""
    integers = pc.cast(numbers, pa.int64(), safe=False)
    is_whole = pc.equal(integers.cast(pa.float64(), safe=False), numbers)
    text = pc.if_else(is_whole, integers.cast(pa.string()), numbers.cast(pa.string()))
    return pc.if_else(pc.is_nan(numbers), None, text)


def _count_digits(values: Floats) -> int:
    """Count the digits of all the whole numbers that are not negative."""
    total = np.count_nonzero(values >= 0)
    for power in range(1, 16):
        longer = np.count_nonzero(values >= 10.0**power)
        if not longer:
            break
        total += longer
    return int(total)
