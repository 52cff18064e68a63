"""One column of cells, and the ways to look at it. Each view is computed once, and only if needed."""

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
from keras_dnn.tables.dates import Times, read_iso, without_placeholders
from keras_dnn.tables.levels import MISSING_VALUE
from keras_dnn.tables.names import PADDING
from keras_dnn.tables.numbers import Floats, are_whole, floats, matches

Parsed = TypeVar("Parsed")
MISSING = pa.array(sorted(MISSING_VALUE))
EXACT = 2**53  # up to here, a float holds every whole number


def spell(value: object) -> str:
    """A typed value as a text file would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    text = "" if value is None else str(value)
    return text.removesuffix(" 00:00:00") if hasattr(value, "hour") else text


def to_words(text: pa.Array) -> pa.Array:
    """Stripped, in lower case, and null where a number or date would count as missing."""
    if (foreign := ~np.asarray(pc.string_is_ascii(text).fill_null(True))).any():
        # A raised digit is a footnote, which would pass for a digit once it is normalised.
        cells = pc.replace_substring_regex(text.filter(foreign), r"(\d)[⁰¹²³⁴-⁹]+$", r"\1*").tolist()
        normal = [unicodedata.normalize("NFKC", cell) for cell in cells]  # Arrow's leaves ä decomposed
        text = pc.replace_with_mask(text, foreign, pa.array(normal, pa.string()))
    words = pc.utf8_lower(pc.utf8_trim(text, PADDING))
    return pc.if_else(pc.is_in(words, MISSING), None, words)


class Cells:
    """Text is read once for each distinct spelling, and `codes` spreads the results over the rows.

    `lines` say where each row is, and `place` what to call that.
    """

    def __init__(
        self, array: pa.ChunkedArray, lines: NDArray[np.int64] | None = None, place: str = "row"
    ) -> None:
        self.array, self._lines, self.place = array, lines, place
        self.is_text = pa.types.is_string(array.type)
        self.is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
        self.is_boolean = pa.types.is_boolean(array.type)
        self.is_duration = pa.types.is_duration(array.type)
        self.is_date = pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
        self._parsed: dict[object, Any] = {}
        self.levels: dict[object, Any] = {}  # by the way in which a Column reads them

    # The rows

    @cached_property
    def plain(self) -> Floats | None:
        """The rows as floats, if all are written as a program would write them."""
        if self.is_duration:
            return np.asarray(np.asarray(self.array) / np.timedelta64(1, "s"))
        if not self.is_text:
            return None if self.is_date else floats(self.array)
        few = self.array[:5000].drop_null()[:20]  # a cast is slow to fail, so each is tried on these first
        with suppress(pa.ArrowInvalid):
            floats(few)
            return floats(self.array)
        with suppress(pa.ArrowInvalid):
            floats(to_words(few.combine_chunks()))
            return floats(pa.chunked_array(map(to_words, self.array.chunks), pa.string()))
        return None

    @cached_property
    def times(self) -> Times | None:
        """The rows as dates, if they are typed so, or all are written in ISO 8601."""
        if self.is_date:
            return without_placeholders(np.asarray(pc.cast(self.array, pa.timestamp("us"), safe=False)))
        return read_iso(self.array) if self.is_text and self.array.null_count < len(self.array) else None

    @property
    def blank(self) -> NDArray[np.bool_]:
        return np.asarray(self.array.is_null(nan_is_null=True))

    @property
    def written(self) -> pa.Array:
        """The rows as untouched text."""
        return self.array.fill_null("") if self.is_text else self.spellings.take(self.codes)

    @property
    def shows_points(self) -> bool:
        """Whether the first rows have a point that cannot be a thousands mark."""
        return bool(matches(self.array[:200], r"\.(\d\d?|\d{4,})$|^-?0\.").any())

    @cached_property
    def are_codes(self) -> bool:
        """Whole numbers that have leading zeros, or that repeat and are too long for a float."""
        values = self.plain
        if values is None:
            return bool(matches(self.words, r"^0\d+$").any() and not matches(self.words, r"\d[.,]\d").any())
        if not (self.is_text or pa.types.is_integer(self.array.type)) or not are_whole(values):
            return False
        if np.fmax.reduce(values, initial=0) >= EXACT and 2 * len(self.counts) <= len(values):
            return bool(matches(self.words, r"^\d{16,24}$").any())
        if not self.is_text or pc.sum(pc.binary_length(self.array)).as_py() == _length(values):
            return False
        suspects = (values > 0) & np.asarray(pc.less(self.array, "1").fill_null(False))
        return bool(suspects.any() and matches(self.array.filter(suspects), r"^\s*0\d+\s*$").any())

    # The distinct spellings

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return pc.dictionary_encode(self.array, null_encoding="encode").combine_chunks()

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        return np.asarray(self._encoded.indices)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes)

    @cached_property
    def spellings(self) -> pa.Array:
        distinct = self._encoded.dictionary
        if self.is_text or pa.types.is_integer(distinct.type):
            return distinct.cast(pa.string()).fill_null("")
        return pa.array([spell(value) for value in distinct.to_pylist()], pa.string())

    @cached_property
    def words(self) -> pa.Array:
        return to_words(self.spellings)

    @cached_property
    def first_words(self) -> pa.Array:
        """Enough of the words to rule a format out."""
        top = Cells(self.array[:1000]) if len(self.array) > 1000 else self
        words = to_words(top.spellings[:250]).drop_null()
        return words if len(words) > 20 else to_words(self.spellings[:250]).drop_null()

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return np.asarray(self.words.is_valid())

    def parsed(self, parse: Callable[[pa.Array], Parsed]) -> Parsed:
        if parse not in self._parsed:
            self._parsed[parse] = parse(self.words)
        return self._parsed[parse]  # type: ignore[no-any-return]

    # For messages

    def first_row(self, chosen: NDArray[np.bool_]) -> int:
        """The first row that holds one of the chosen spellings."""
        return int(chosen[self.codes].argmax())

    def line(self, row: int) -> int:
        return row + 1 if self._lines is None else int(self._lines[row])

    def where(self, row: int) -> str:
        return f"{self.place} {self.line(row)}"

    def quote(self, row: int) -> str:
        text = spell(self.array[row].as_py()).strip(PADDING)
        return repr(text if len(text) <= 40 else text[:40] + "…")

    def cite(self, name: str, row: int) -> str:
        return f"Column {name!r}, {self.where(row)}: {self.quote(row)}"

    def error(self, name: str, row: int, *parts: str | Option) -> InputError:
        return InputError(f"{self.cite(name, row)} ", *parts, column=name, line=self.line(row))


def packed(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as floats, which take far less room, where its spelling says no more than they do."""
    cells = Cells(array)
    if not cells.is_text or (values := cells.plain) is None:
        return array
    is_exact = np.fmin.reduce(values, initial=0) > -EXACT and np.fmax.reduce(values, initial=0) < EXACT
    is_clear = cells.shows_points or not pc.any(pc.match_substring(array, ".")).as_py()
    return pa.chunked_array([values]) if is_exact and is_clear and not cells.are_codes else array


def rejoined(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from its parts, as text again unless all of them could be packed."""
    if len({part.type for part in parts}) > 1:
        parts = [part if part.type == pa.string() else _unpacked(part) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _unpacked(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    whole = pc.cast(numbers, pa.int64(), safe=False)
    text = pc.if_else(
        pc.equal(whole.cast(pa.float64(), safe=False), numbers),
        whole.cast(pa.string()),
        numbers.cast(pa.string()),
    )
    return pc.if_else(pc.is_nan(numbers), None, text)


def _length(values: Floats) -> int:
    """The characters that whole numbers take without padding, which is quicker to count than to search."""
    total, power = np.count_nonzero(values >= 0), 10.0
    while power < 1e16 and (longer := np.count_nonzero(values >= power)):
        total, power = total + longer, 10 * power
    return int(total)
