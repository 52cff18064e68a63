"""The levels of a categorical column: one name for all the ways in which a level is written."""

import re
import zlib
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.tables.column import Column
from keras_dnn.tables.names import PADDING, fold
from keras_dnn.tables.strings import is_in, matches

# "NA", "None" and "-" can be real levels, so they are missing only among numbers and dates.
MISSING_TEXT = frozenset(["", "?", "n/a", "#n/a", "nan", "null", "<na>", "\\n"])
MISSING_VALUE = MISSING_TEXT | {
    *("na", "n.a.", "none", "nil", "nat", "-nan", "missing", "(null)", "(blank)", "k.a.", "n.d."),
    *("0000-00-00", "0000-00-00 00:00:00"),
    *("-", "--", "---", "–", "—", ".", "..", "...", ":"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/d", "#¡div/0!", "#¡valor!"),
}
# The words for yes and no, in English, German, French, Spanish and Italian.
BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "verdadero", "vero"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "nein", "faux", "non", "falso"], "false"),
}
# Folding these only puts them in lower case: ASCII, and most Western, Cyrillic, Japanese and Chinese letters.
PLAIN_LETTERS = " -~À-Þà-ÿЀ-џぁ-ゖァ-ヺ一-鿿"
# 1.50 or 1,5, but not 1,500, whose comma may be a thousands mark.
DECIMAL = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.|,(?!\d{3}$))(\d+)")


class Levels(NamedTuple):
    """A column of categories or text, as integer codes."""

    codes: NDArray[np.intp]  # positions in `names`, and -1 for a missing cell
    names: list[str]


@lru_cache(maxsize=4096)
def level_name(text: str) -> str:
    """Name a level. `Male` and ` MALE` get one name, as do `1` and `1.0`, but not `02116` and `2116`."""
    name = fold(text)
    if number := DECIMAL.fullmatch(name):
        return f"{number[1]}.{number[2]}".rstrip("0").rstrip(".")
    return name


def checksum(name: str) -> int:
    """Hash a cell to 16 bits: enough to recognise it, and far too few to recover it."""
    return zlib.crc32(name.encode(errors="replace")) % 2**16


def is_stray(column: Column, name: str) -> bool:
    """Tell whether training met this word among the column's numbers or dates, and read it as missing."""
    is_class = column.kind == "categorical" and name.isdecimal()  # whose checksum may match by chance
    return bool(column.strays) and not is_class and checksum(name) in column.strays


def are_booleans(names: Collection[str]) -> bool:
    """Tell whether these level names are all words for yes or no."""
    found = set(names) - {"na"}
    if found & {"t", "f"} and found & {"y", "n"}:  # `n` and `f` are more likely codes than two ways to say no
        return False
    return bool(found) and found <= BOOLEAN_WORDS.keys()


def level_of(column: Column, text: str) -> str | None:
    """Return the level that a cell of this column stands for, or None if it is missing."""
    name = level_name(text)
    if name in MISSING_TEXT or name in column.missing or is_stray(column, name):
        return None
    if column.boolean and name == "na":
        return None
    if column.exact_spelling:
        return text.strip(PADDING)
    return BOOLEAN_WORDS.get(name, name) if column.boolean else name


def few_levels(column: Column, cells: Sequence[str]) -> Levels:
    """Find the level of each cell in plain Python. A text column's levels are its cells as written."""
    found = [level_of(column, cell) for cell in cells]
    if column.kind == "text":
        found = [cell if name else None for name, cell in zip(found, cells, strict=True)]
    names = sorted({name for name in found if name is not None})
    code = {None: -1} | {name: position for position, name in enumerate(names)}
    return Levels(np.array([code[name] for name in found], dtype=np.intp), names)


def many_levels(column: Column, spellings: pa.Array) -> tuple[NDArray[np.intp], pa.Array]:
    """Return the code of each distinct spelling, and the levels' names: a vectorised `few_levels`."""
    missing = [*MISSING_TEXT, *column.missing]
    if column.boolean:
        missing.append("na")

    # Lower case gives most spellings their level name. Only the others go through Python.
    names = pc.utf8_lower(spellings)
    needs_python = matches(spellings, rf"[^{PLAIN_LETTERS}]|^ | $|  |^-?\d+[.,]\d+$")
    if column.kind == "text":  # its names serve only to find the missing cells, which are short
        lengths = np.asarray(pc.utf8_length(pc.utf8_trim_whitespace(spellings)))
        needs_python &= lengths <= 2 * max(map(len, missing))
    if needs_python.any():
        uncached = level_name.__wrapped__
        folded = [uncached(text) for text in spellings.filter(needs_python).tolist()]
        names = pc.replace_with_mask(names, needs_python, pa.array(folded, pa.string()))

    if column.strays:
        missing += [name for name in names.tolist() if is_stray(column, name)]
    is_present = ~is_in(names, *missing)
    if column.kind == "text":
        return np.where(is_present, is_present.cumsum() - 1, -1), spellings.filter(is_present)
    if column.exact_spelling:
        names = pc.utf8_trim(spellings, PADDING)
    elif column.boolean:
        names = pa.array([BOOLEAN_WORDS.get(name, name) for name in names.tolist()], pa.string())

    # Number the levels in the order of their names.
    codes = np.full(len(names), -1)
    names = names.filter(is_present)
    codes[is_present] = np.asarray(pc.rank(names, tiebreaker="dense")) - 1
    one_of_each = np.empty(codes.max(initial=-1) + 1, np.intp)
    one_of_each[codes[is_present]] = np.arange(len(names))
    return codes, names.take(one_of_each)
