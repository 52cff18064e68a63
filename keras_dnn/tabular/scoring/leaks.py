"""Find a column that gives the answer away. It makes a model look perfect, and useless on new rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scratch_ref.notation import Array

TELLING_ROWS = 30  # in fewer, a match may be luck
FIRST_LOOK = 1000  # rows, which clear most columns


def copies_of_target(frame: pd.DataFrame, truth: Array, is_numeric: bool) -> Iterator[str]:
    """The columns that hold the target under other labels, or in other units."""
    mirrors = _in_other_units if is_numeric else _under_other_labels
    if len(frame) >= TELLING_ROWS:
        for name, values in frame.items():
            if mirrors(values.iloc[:FIRST_LOOK], truth[:FIRST_LOOK]) and mirrors(values, truth):
                yield name


def _under_other_labels(values: pd.Series, truth: Array) -> bool:
    """Numbered in order of appearance, the two are the same."""
    return np.array_equal(pd.factorize(values, use_na_sentinel=False)[0], pd.factorize(truth)[0])


@np.errstate(all="ignore")
def _in_other_units(values: pd.Series, truth: Array) -> bool:
    return values.dtype.kind == "f" and bool(abs(np.corrcoef(values, truth)[0, 1]) > 0.99999)
