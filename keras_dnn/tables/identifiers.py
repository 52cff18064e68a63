"""Tell identifiers, such as row numbers, IDs and people's names, from measurements and free text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables.association import SAMPLE_ROWS, are_classes, predicts
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.strings import Floats

# These are matched against `name_words`.
INDEX = re.compile(r"unnamed|index|idx|row ?(names?|number|no)?")
ID = re.compile(r"^id\b|\b([gu]u)?id$")
SERIAL = re.compile(r"\b(no|nr|number|key|serial)$")
TIME = re.compile(r"\b(t|time\w*|date|day|week|month|quarter|year|period|hour|step)s?\b")

UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts from Thai to Chinese
WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}]+")
LETTERS = re.compile(r"[^\W\d_]+")

MOSTLY_UNIQUE = 0.95  # the share of distinct values in an identifier. It is below 1 to allow duplicate rows.
MIN_SERIAL = 50  # fewer measurements than this can be distinct and fill their range by chance
SHORT_SCALE = 125  # ages, percentages and temperatures span no more whole numbers than this


class Clues(NamedTuple):
    """What is known about a column, apart from its name and its cells."""

    target: pd.Series | None = None
    is_unnamed: bool = False  # it is the first column, under a blank cell of the header
    is_only_feature: bool = False
    is_category: bool = False  # by its dtype
    is_time: bool = False  # as the user has said


def name_words(name: str) -> str:
    """Split a name into lower-case words: `customerID` and `Customer_ID 2` both become "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(LETTERS.findall(spaced)).lower()


def identifier_reason(name: str, values: Floats, clues: Clues) -> str | None:
    """Give the reason to ignore a column of whole numbers, or None if it is a measurement.

    Distinct numbers that fill most of their range are serial numbers. They are mostly ignored even if they
    predict the target, since rows are often numbered in the order of their outcome.
    """
    words = name_words(name)
    count = int(np.count_nonzero(~np.isnan(values)))
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    span = high - low + 1
    fills_range = span / 2 < count < span / MOSTLY_UNIQUE
    are_years = 1500 <= low <= high <= 2100
    named_index = (clues.is_unnamed or INDEX.fullmatch(words)) and not are_years
    named_serial = SERIAL.search(words) or name == "#"
    named_id = ID.search(words)
    if low < 0 or clues.is_time or not (fills_range or named_index or named_serial or named_id):
        return None

    distinct_share = np.count_nonzero(np.diff(np.sort(values), prepend=-1) > 0) / count
    may_repeat = len(values) >= 30 and words != "row"  # as the index of concatenated frames does
    if named_index and distinct_share > (0.3 if may_repeat else MOSTLY_UNIQUE):
        return "a row number"
    if distinct_share <= MOSTLY_UNIQUE:
        return None
    reason = "a row number" if fills_range and low <= 1 else "an ID"
    if named_id:
        return reason

    # The less the name says, the more evidence is needed from the numbers.
    is_hinted = named_serial or words.endswith("id") or (name == "column_1" and low <= 1)
    if is_hinted:
        is_convincing = count >= (3 if fills_range else 20)
    else:
        is_short_scale = high <= SHORT_SCALE and not 1 <= low <= 5  # a numbering starts at or just above 1
        is_convincing = count >= MIN_SERIAL and not (are_years or is_short_scale or clues.is_only_feature)
    if not is_convincing:
        return None

    # A time step, or a scale that was sampled evenly, is kept if the target varies with it.
    if clues.target is not None:
        could_be_scale = not fills_range or (span <= SHORT_SCALE and not is_hinted)
        if TIME.search(words) or (could_be_scale and not are_classes(clues.target)):
            order = np.argsort(values)[:: 1 + len(values) // SAMPLE_ROWS]
            bins = np.arange(len(order)) // int(len(order) ** 0.5)
            if predicts(bins[:, None].tolist(), clues.target.iloc[order]):
                return None
    return reason


def is_text(cells: Cells, target: pd.Series | None, all_differ: bool) -> bool:
    """Detect free text: phrases, or names and codes whose letters predict the target, as "Mrs" may."""
    chosen = np.arange(0, len(cells.spellings), 1 + len(cells.spellings) // SAMPLE_ROWS)
    sample = [cell[:200] for cell in cells.spellings.take(chosen).tolist()]
    if _are_phrases(sample):
        return True
    are_levels = not all_differ and 2 * sum(" " in cell.strip() for cell in sample) < len(sample)
    if target is None or are_levels:
        return False
    row_of_spelling = np.empty(len(cells.spellings), np.intp)
    row_of_spelling[cells.codes] = np.arange(len(cells.codes))
    return predicts([_trigrams(cell) for cell in sample], target.iloc[row_of_spelling[chosen]])


def _are_phrases(cells: Sequence[str]) -> bool:
    """Detect cells of several words, some of which recur, that are not shaped like people's names."""
    phrases = [[word for word in WORD.findall(cell) if LETTERS.search(word)] for cell in cells]
    lengths = np.array([len(words) for words in phrases])
    if (lengths > 1).mean() < 0.3 or np.mean([_is_personal_name(words) for words in phrases]) > 0.8:
        return False
    words = [word.casefold() for words in phrases for word in set(words)]
    return bool(lengths.mean() >= 3 or len(set(words)) < 0.9 * len(words))


def _is_personal_name(words: Sequence[str]) -> bool:
    """Accept up to four capitalised words, or any two words of letters."""
    if all(word.lstrip("(\"'")[0].isupper() for word in words):
        return len(words) <= 4
    return len(words) == 2 and "".join(words).replace(",", "").isalpha()


def _trigrams(cell: str) -> list[str]:
    """List a cell's letter trigrams. Digits are left out, since a serial number follows the rows' order."""
    words = [f" {word} " for word in LETTERS.findall(cell.casefold())]
    trigrams = {word[i : i + 3] for word in words for i in range(len(word) - 2)}
    return sorted(trigrams.union(re.findall(f"[{UNSPACED}]", cell)))
