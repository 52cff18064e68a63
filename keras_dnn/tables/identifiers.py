"""Tell columns that only tell the rows apart from measurements and text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables.cells import Cells
from keras_dnn.tables.numbers import Floats

# These are matched against `name_words`.
INDEX = re.compile(r"unnamed|index|idx|row ?(names?|number|no)?")
ID = re.compile(r"^id\b|\b([gu]u)?id$")
SERIAL = re.compile(r"\b(no|nr|number|key|serial)$")
TIME = re.compile(r"\b(t|time\w*|date|day|week|month|quarter|year|period|hour|step)s?\b")

UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts from Thai to Chinese
WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}]+")
LETTERS = re.compile(r"[^\W\d_]+")
MOST_ROWS = 2000  # are looked at
FEWEST_SERIAL = 50  # distinct numbers that fill their range, before they count as serial whatever their name
SHORT_SCALE = 125  # ages, percentages and temperatures span no more whole numbers than this


def are_classes(values: pd.Series) -> bool:
    return values.dtype.kind not in "iuf" or values[:MOST_ROWS].nunique() <= 10


def as_numbers(values: pd.Series) -> Floats:
    """Turn any column into a few centred ones, (rows, k): its ranks, or flags for its commonest values."""
    if are_classes(values):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        numbers = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:5]
    else:
        numbers = values.rank(pct=True).fillna(0.5).to_numpy()[:, None]
    return np.asarray(numbers - numbers.mean(axis=0))


def predicts(traits: Sequence[Sequence[Any]], target: pd.Series) -> bool:
    """Whether each row's target can be guessed, better than by chance, from other rows with its traits."""
    traits = [each for each, is_known in zip(traits, target.notna(), strict=True) if is_known]
    owners = np.repeat(np.arange(len(traits)), [len(each) for each in traits])
    if not len(owners):
        return False
    shared = pd.factorize(np.array([trait for each in traits for trait in each], dtype=object))[0]
    for truth in as_numbers(target.dropna()).T:
        others = np.bincount(shared, truth[owners])[shared] - truth[owners]
        guesses = np.bincount(owners, others / (np.bincount(shared)[shared] + 4), minlength=len(truth))
        chance = min(0.7, 4 / len(truth) ** 0.5)
        if guesses.std() * truth.std() > 0 and np.corrcoef(guesses, truth)[0, 1] > chance:
            return True
    return False


class Clues(NamedTuple):
    """What is known of a column beside its name and cells."""

    target: pd.Series | None = None
    is_unnamed: bool = False  # the first column, under a blank cell of the header
    rivals: int = 1  # the table's other features
    is_category: bool = False  # by its dtype
    is_time: bool = False  # as the user has said


def name_words(name: str) -> str:
    """`customerID`, `customer_id` and `Customer ID 2` are all "customer id"."""
    return " ".join(LETTERS.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def why_an_identifier(name: str, values: Floats, clues: Clues) -> str | None:
    """Give the reason to ignore a column of whole numbers, or None if it is a measurement.

    Distinct numbers that fill most of their range are serial. That they predict the target does not clear
    them, since rows are often numbered in the order of their outcome.
    """
    words = name_words(name)
    values_count = np.count_nonzero(~np.isnan(values))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    span = high - low + 1
    fills_range = span / 2 < values_count < span / 0.95
    are_years = 1500 <= low <= high <= 2100
    is_index = (clues.is_unnamed or INDEX.fullmatch(words)) and not are_years
    is_serial = SERIAL.search(words) or name == "#"
    if low < 0 or clues.is_time or not (fills_range or is_index or is_serial or ID.search(words)):
        return None

    distinct = np.count_nonzero(np.diff(np.sort(values), prepend=-1) > 0) / values_count
    if is_index and distinct > (0.3 if len(values) >= 30 and words != "row" else 0.95):
        return "a row number"  # which repeats in a joined frame
    if distinct <= 0.95:
        return None
    reason = "a row number" if fills_range and low <= 1 else "an ID"
    if ID.search(words):
        return reason

    is_hinted = is_serial or words.endswith("id") or (name == "column_1" and low <= 1)
    if is_hinted and values_count < (3 if fills_range else 20):
        return None
    if not is_hinted and (values_count < FEWEST_SERIAL or are_years or not clues.rivals):
        return None
    if not is_hinted and high <= SHORT_SCALE and not 1 <= low <= 5:  # a count starts at 1, or lacks a few
        return None
    if clues.target is None:
        return reason
    could_be_scale = not fills_range or (span <= SHORT_SCALE and not is_hinted)
    if TIME.search(words) or (could_be_scale and not are_classes(clues.target)):
        order = np.argsort(values)[:: 1 + len(values) // MOST_ROWS]
        stretches = np.arange(len(order)) // int(len(order) ** 0.5)
        if predicts(stretches[:, None].tolist(), clues.target.iloc[order]):
            return None
    return reason


def is_text(cells: Cells, target: pd.Series | None, all_differ: bool) -> bool:
    """Phrases are text. So are names and codes whose letters predict the target, as a title in a name may."""
    chosen = np.arange(0, len(cells.spellings), 1 + len(cells.spellings) // MOST_ROWS)
    sample = [cell[:200] for cell in cells.spellings.take(chosen).tolist()]
    if _are_phrases(sample):
        return True
    are_levels = not all_differ and 2 * sum(" " in cell.strip() for cell in sample) < len(sample)
    if target is None or are_levels:
        return False
    rows = np.empty(len(cells.spellings), np.intp)
    rows[cells.codes] = np.arange(len(cells.codes))
    return predicts([_pieces(cell) for cell in sample], target.iloc[rows[chosen]])


def _are_phrases(cells: Sequence[str]) -> bool:
    """Several words, some of which recur from cell to cell, and not shaped like people's names."""
    phrases = [[word for word in WORD.findall(cell) if LETTERS.search(word)] for cell in cells]
    lengths = np.array([len(words) for words in phrases])
    if (lengths > 1).mean() < 0.3 or np.mean([_is_name(words) for words in phrases]) > 0.8:
        return False
    words = [word.casefold() for words in phrases for word in set(words)]
    return bool(lengths.mean() >= 3 or len(set(words)) < 0.9 * len(words))


def _is_name(words: Sequence[str]) -> bool:
    """Up to four words with capitals, or any two words of letters."""
    if all(word.lstrip("(\"'")[0].isupper() for word in words):
        return len(words) <= 4
    return len(words) == 2 and "".join(words).replace(",", "").isalpha()


def _pieces(cell: str) -> list[str]:
    """Runs of three letters. Digits are left out, since those of a serial number follow the rows' order."""
    words = [f" {word} " for word in LETTERS.findall(cell.casefold())]
    runs = {word[at : at + 3] for word in words for at in range(len(word) - 2)}
    return sorted(runs.union(re.findall(f"[{UNSPACED}]", cell)))
