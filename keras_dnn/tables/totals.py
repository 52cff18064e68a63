"""Find the rows of sums that end a sheet or its groups. Taken for data, they would dwarf every real row.

Data can add up too, as a payment equals the purchases before it. So a row is a total only if it holds the
sums of the rows above it and also looks unlike them.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_dnn.tables.cells import Cells
from keras_dnn.tables.numbers import read_numbers
from keras_dnn.tables.strings import Floats, Mask, matches, rows_matching

TOTAL = r"(?i)\b(sub)?total[se]?\b|\bsum\b|summe\b|\bsomme\b|gesamt"
SUMMARY = rf"{TOTAL}|^\s*(average|mean|median|count|mittelwert|durchschnitt|moyenne):?\s*$"
ROUNDING = 0.01  # the terms may have been rounded after they were added
MIN_TERMS = 5  # with fewer, an unlabelled row can be the sum of the others by chance
MANY_TERMS = 100  # a number above the sum of so many is a total that began in an earlier block
# Only this much of a table is searched for a first sign of totals. More would slow down every table.
SEARCHED_COLUMNS = 50
SAMPLE_ROWS = 300


def count_totals(cells: pa.Table) -> int:
    """Count the rows at the end that sum up the rest: a total, and any such as "Average" beside it."""
    cells = cells.select(range(min(cells.num_columns, SEARCHED_COLUMNS)))
    tail = cells[-SAMPLE_ROWS:]
    summaries = np.logical_and.accumulate(rows_matching(tail, SUMMARY)[::-1]).sum()
    count = max(int(summaries), 1)
    if len(tail) < count + 2:
        return 0
    # Summing the whole table is slow, so the last row must first stand out: by a label, a blank or its size.
    sizes = np.abs(_numbers(tail[-30:]))
    is_large = (sizes[..., -1] > sizes[..., :-1].sum(axis=-1) / 2).any()
    if not (summaries or is_large or _are_marked(tail)[-1]):
        return 0
    for row in range(1, count + 1):
        table = pa.concat_tables([cells[:-count], cells[-row:][:1]])
        if any(_are_totals(table, numbers, [len(table) - 1]) for numbers in _numbers(table)):
            return count
    return 0


def find_subtotals(cells: pa.Table, fewest: int) -> list[int]:
    """Find the rows that each hold the sums of the group above, if there are at least `fewest`."""
    cells = cells.select(range(min(cells.num_columns, SEARCHED_COLUMNS)))
    if len(cells) <= 2:
        return []
    head = cells[:SAMPLE_ROWS]
    for reading, top in enumerate(_numbers(head)):
        # The first subtotal equals the sum of all the rows above it, of which two or more are not 0.
        terms = np.cumsum(top != 0, axis=1)[:, :-1]
        is_sum = _is_close(top[:, 1:], top.cumsum(axis=1)[:, :-1]) & (top[:, 1:] != 0) & (terms > 1)
        for first in 1 + np.flatnonzero(is_sum.any(axis=0))[:5]:
            columns = is_sum[:, first - 1]
            if not _are_totals(head, top, _running_totals(head, top[columns], first)):
                continue
            # The pattern holds at the top, so check it on all rows.
            numbers = _numbers(cells)[reading]
            rows = _running_totals(cells, numbers[columns], first)
            reach_the_end = len(cells) - rows[-1] <= 2 * np.diff([-1, *rows]).max()
            if len(rows) >= fewest and reach_the_end and _are_totals(cells, numbers, rows):
                return rows
    return []


def _running_totals(cells: pa.Table, numbers: Floats, first: int) -> list[int]:
    """From the `first` on, list each row that equals the sum of the rows since the one before."""
    are_marked = _are_marked(cells)
    may_be_total = are_marked | ~are_marked[first]  # if the first is marked, the others must be too
    sums = numbers.cumsum(axis=1)
    rows = [int(first)]
    for row in np.flatnonzero(may_be_total).tolist():
        group_size = row - rows[-1] - 1
        is_long_enough = group_size >= (1 if are_marked[row] else 2)
        if is_long_enough and _is_close(numbers[:, row], sums[:, row - 1] - sums[:, rows[-1]]).all():
            rows.append(row)
    return rows


def _are_totals(cells: pa.Table, numbers: Floats, rows: list[int]) -> bool:
    """Tell whether each of these rows sums the rows since the one before, and looks unlike the data.

    A word such as "Total" that no data row has is enough. Without one, no other cell may look like data.
    """
    is_data = ~np.isin(np.arange(len(cells)), rows)
    terms = (numbers * is_data)[:, : rows[-1]]
    totals = numbers[:, rows]
    sums = np.add.reduceat(terms, [0, *rows[:-1]], axis=1)
    term_count = np.count_nonzero(terms, axis=1)
    began_earlier = (term_count[:, None] >= MANY_TERMS) & (totals > np.abs(terms).sum(axis=1, keepdims=True))
    adds_up = (_is_close(totals, sums) | began_earlier).all(axis=1)
    is_summed = adds_up & totals.any(axis=1)

    has_label = rows_matching(cells, TOTAL)
    if has_label[rows].all() and not has_label[is_data].any():
        return bool((is_summed & (term_count > 1)).any())
    may_be_sums = adds_up & numbers.any(axis=1)  # a column of words adds up too, as zeros
    others = [column for column, summed in zip(cells.columns, may_be_sums, strict=True) if not summed]
    if any(_looks_like_data(column, is_data) for column in others):
        return False
    # Every name in a column of names is new, so a new label needs more behind it than a blank does.
    sum_count = (is_summed & (term_count >= MIN_TERMS)).sum()
    has_new_label = any(column.take(rows).null_count == 0 for column in others)
    if _are_marked(cells)[rows].all():
        return bool(sum_count >= 1)
    return bool(sum_count >= 2 and has_new_label)


def _looks_like_data(column: pa.ChunkedArray, is_data: Mask) -> bool:
    """Tell whether a supposed total has a cell that a row of data has too, apart from its digits."""
    shapes = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), r"\d+", "0")
    suspects = shapes.filter(~is_data & ~matches(column, TOTAL)).drop_null()
    return bool(pc.any(pc.is_in(suspects, shapes.filter(is_data).unique())).as_py())


def _are_marked(cells: pa.Table) -> Mask:
    """Flag the rows with a word for a total, or with a blank in a column that is mostly filled."""
    blanks = [np.asarray(column.is_null()) for column in cells.columns if 2 * column.null_count < len(column)]
    return np.asarray(np.any([rows_matching(cells, TOTAL), *blanks], axis=0))


def _is_close(values: Floats, sums: Floats) -> Mask:
    return np.abs(values - sums) <= ROUNDING * np.abs(sums) + 1e-9


def _numbers(cells: pa.Table) -> list[Floats]:
    """Read the cells as (columns, rows), with decimal points and with decimal commas. A word counts as 0."""
    text = Cells(pa.chunked_array([chunk for column in cells.columns for chunk in column.chunks]))
    readings = read_numbers(text.words)[:2]
    return [np.where(np.abs(x) < 1e300, x, 0)[text.codes].reshape(-1, len(cells)) for x in readings]
