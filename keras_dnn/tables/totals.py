"""The rows of sums that end a sheet or its groups. Taken for data, they would dwarf every real row."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from keras_dnn.tables.cells import Cells
from keras_dnn.tables.numbers import Floats, matches, read_numbers

TOTAL = r"(?i)^\s*((grand )?total[se]?( général| general)?|sum|summe|somme|gesamt(ergebnis|summe)?):?\s*$"
SUMMARY = rf"{TOTAL}|^\s*(average|mean|median|count|mittelwert|durchschnitt|moyenne):?\s*$"
FEWEST_TERMS = 5  # with fewer, a row can be the sum of the others by chance
MOST_COLUMNS = 50  # are looked at
LONGEST_FIRST_GROUP = 300
ROUNDING = 1e-3  # the terms may have been rounded after they were added


def count_totals(cells: pa.Table, trust_labels: bool) -> int:
    """How many of the last rows sum up the rest. One label alone may mislead: Total also sells petrol."""
    if len(cells) < 3:
        return 0
    filled = [column for column in cells.columns if column[-1].is_valid]
    labels, has_gaps = filled[0], len(filled) < cells.num_columns
    cells = cells.select(range(min(cells.num_columns, MOST_COLUMNS)))
    if matches(labels[-1:], SUMMARY)[0]:
        found = matches(labels, SUMMARY)
        count = int(found.sum())
        if found[-count:].all() and len(labels[-count:].unique()) == count < len(cells) / 2:
            is_total = matches(labels[-count:], TOTAL).any()
            if (is_total and (trust_labels or has_gaps or count > 1)) or _are_sums(cells, 1):
                return count
    return int(_are_sums(cells, 1 if has_gaps else 2))


def find_subtotals(cells: pa.Table) -> list[int]:
    """The rows that each hold the sums of the rows since the one before, from the top to near the end."""
    cells = cells.select(range(min(cells.num_columns, MOST_COLUMNS)))
    head = cells[:LONGEST_FIRST_GROUP]
    for mark, top in enumerate(_numbers(head) if len(cells) >= 6 else ()):
        terms = np.nan_to_num(top)[:, :-1]
        is_sum = _near(top[:, 1:], terms.cumsum(axis=1)) & (np.cumsum(terms != 0, axis=1) > 1)
        for first in 1 + np.flatnonzero((is_sum & (top[:, 1:] != 0)).any(axis=0))[:5]:
            summed, are_marked = is_sum[:, first - 1], _are_marked(head)
            are_most = 2 * summed.sum() >= np.isfinite(top[:, first]).sum()
            recurs = 4 * first > len(head) or len(_chain(top[summed], are_marked)) > 1
            if recurs and (are_most or are_marked[first]):  # only now is it worth reading every row
                values = _numbers(cells.select(np.flatnonzero(summed).tolist()))[mark]
                if _are_subtotals(rows := _chain(values, _are_marked(cells)), values):
                    return rows
    return []


def _chain(values: Floats, are_marked: NDArray[np.bool_]) -> list[int]:
    """A group of one row is believed only if its total is marked as one."""
    rows, sums, count = [], [0.0] * len(values), 0
    for at, row in enumerate(np.nan_to_num(values).T.tolist()):
        is_sum = any(row) and all(abs(x - s) <= ROUNDING * abs(s) for x, s in zip(row, sums, strict=True))
        if is_sum and count >= (1 if are_marked[at] else 2):
            rows.append(at)
            sums, count = [0.0] * len(values), 0
        else:
            sums, count = [s + x for s, x in zip(sums, row, strict=True)], count + 1
    return rows


def _are_subtotals(rows: list[int], values: Floats) -> bool:
    """Rule out chance, a cycle such as 1, 2, 3, 1, 2, 3, and values that merely repeat."""
    if len(rows) < (2 if len(values) > 1 else 3):
        return False
    terms = (
        np.add.reduceat(np.nan_to_num(values[:, : rows[-1] + 1]).any(axis=0), [0, *np.add(rows[:-1], 1)]) - 1
    )
    reach_the_end = values.shape[1] - rows[-1] <= 2 * np.diff([-1, *rows]).max()
    vary = 2 * len({tuple(sums) for sums in np.nan_to_num(values[:, rows]).T}) > min(len(rows), 10)
    return bool(reach_the_end and vary and np.median(terms) >= 2)


def _are_marked(cells: pa.Table) -> NDArray[np.bool_]:
    """Rows with a word for a total, or with a gap in a column that is mostly filled."""
    marks = [matches(column, "(?i)total|sum|gesamt") for column in cells.columns]
    gaps = [np.asarray(column.is_null()) for column in cells.columns if 2 * column.null_count < len(column)]
    return np.asarray(np.any(marks + gaps, axis=0))


def _near(values: Floats, sums: Floats) -> NDArray[np.bool_]:
    return np.isclose(values, sums, rtol=ROUNDING, atol=0)


def _are_sums(cells: pa.Table, fewest: int) -> bool:
    """Whether at least half of the last row's numbers are the sums of their columns."""
    tails = np.array(_numbers(cells[-FEWEST_TERMS - 1 :]))
    are_largest = tails[..., -1] > np.fmax.reduce(tails[..., :-1], axis=-1, initial=0)
    enough = np.maximum(fewest, np.isfinite(tails[..., -1]).sum(axis=1) / 2)
    if not (is_likely := are_largest.sum(axis=1) >= enough).any():
        return False
    needed = enough[is_likely][0]
    cells = cells.select(np.flatnonzero(are_largest.any(axis=0)).tolist())  # worth reading in every row
    for values in _numbers(cells):
        last, terms = values[:, -1], np.nan_to_num(values[:, :-1])
        is_sum = _near(last, terms.sum(axis=1)) & (last > terms.max(axis=1))
        is_sum &= ~np.isclose(last, 2 * terms[:, -1], atol=0)  # in 1, 2, 4, 8 each is nearly the sum so far
        if (is_sum & (np.count_nonzero(terms, axis=1) >= FEWEST_TERMS)).sum() >= needed:
            return True
    return False


def _numbers(cells: pa.Table) -> tuple[Floats, Floats]:
    """A row for each column, read with decimal points and with decimal commas."""
    text = Cells(pa.chunked_array([chunk for column in cells.columns for chunk in column.chunks]))
    point, comma = (
        np.where(np.abs(x) < 1e300, x, np.nan)[text.codes].reshape(-1, len(cells))
        for x in read_numbers(text.words)[:2]
    )
    return point, comma
