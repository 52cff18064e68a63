"""Find a second table below the first, such as yearly figures below the monthly ones."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from keras_dnn.tables.levels import MISSING_VALUE
from keras_dnn.tables.names import fold
from keras_dnn.tables.strings import matches, rows_matching

VALUE = r"^\W*\d"  # how a number or a date starts
STARTS_WITH_YEAR = r"^\s*(1[5-9]|20)\d\d"
SAMPLE_ROWS = 20  # the rows by which a table's columns are judged; more would overlook a short table


def find_second_table(
    cells: pa.Table, lines: NDArray[np.int64], filled_cells: NDArray[np.int64], header: Sequence[str]
) -> int | None:
    """Return the position after the first table's last row, or None if no other table follows.

    Another table starts below an empty line and any titles, with names where the first has values. Under
    the same header, the first table merely goes on, unless its dates change to another kind of period.
    """
    rows = np.flatnonzero(filled_cells > 1)
    titles_above = np.cumsum(filled_cells == 1)[rows]
    empty_lines_above = np.diff(lines[rows]) - np.diff(titles_above) - 1
    starts = 1 + np.flatnonzero(empty_lines_above[:-1])  # positions in `rows`
    if not len(starts):
        return None

    top = cells.take(rows[:SAMPLE_ROWS])
    numeric = [i for i, column in enumerate(top.columns) if matches(column, VALUE).mean() > 0.5]
    have_values = rows_matching(cells.select(numeric), VALUE)
    for start in starts[~have_values[rows[starts]] & have_values[rows[starts + 1]]]:
        names = [fold(column[rows[start]].as_py() or "") for column in cells.columns]
        if names == [fold(cell) for cell in header]:
            above = cells[0].take(rows[:start][-SAMPLE_ROWS:])
            below = cells[0].take(rows[start + 1 :][:SAMPLE_ROWS])
            is_new = _period_changes(above, below)
        else:
            is_new = len({names[i] for i in numeric} - MISSING_VALUE) > 1  # one word may be a stray cell
        if is_new:
            return int(rows[start - 1]) + 1
    return None


def _period_changes(above: pa.ChunkedArray, below: pa.ChunkedArray) -> bool:
    """Tell whether dates such as 201912 or 2019-12 give way to a shorter or longer kind, such as 2019."""
    if not all(matches(dates, STARTS_WITH_YEAR).mean() > 0.5 for dates in (above, below)):
        return False
    lengths_above, lengths_below = (
        {len(cell.strip()) for cell in dates.drop_null().to_pylist()} for dates in (above, below)
    )
    return len(lengths_above) == 1 and lengths_above.isdisjoint(lengths_below)
