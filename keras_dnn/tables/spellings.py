"""Decide whether spellings such as `Paris` and `PARIS` are one level, or differ as `AA`, `Aa` and `aa` do."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.errors import Excerpt, Notice, Option
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import AS_ASKED, Column
from keras_dnn.tables.identifiers import MOST_ROWS, as_numbers
from keras_dnn.tables.kinds import Verdict
from keras_dnn.tables.names import listing
from keras_dnn.tables.values import as_levels

Codes = NDArray[np.intp]

FEWEST_ROWS = 5  # with one spelling. A rarer one is too easily unusual by chance.
SIGNIFICANCE = 0.001


def settle_spellings(column: Column, cells: Cells, related: Iterable[pd.Series]) -> Verdict:
    """Keep a categorical column's spellings apart if a `related` column differs between them.

    A related column is indexed by the rows of `cells`, and may lack some.
    """
    if column.kind != "categorical" or column.exact_spelling:
        return Verdict(column)
    apart = replace(column, exact_spelling=True, boolean=False)
    levels, names = as_levels(column, cells)
    if np.count_nonzero(levels >= 0) == len(names):
        return Verdict(column)

    spellings, spelled = as_levels(apart, cells)
    pairs = np.unique(np.column_stack([levels, spellings])[levels >= 0], axis=0)
    varied = pairs[np.bincount(pairs[:, 0])[pairs[:, 0]] > 1, 1]
    if not len(varied):  # only the padding differs
        return Verdict(column)
    examples = Excerpt(
        f" ({listing([repr(name) for name in spelled.take(varied[:5]).tolist()], len(varied))})"
    )
    is_one_code = len(names) == 1 and len(names[0].as_py()) <= 2  # nothing but AA, Aa and aa
    merge = not is_one_code and not _differ(levels[cells.codes], spellings[cells.codes], related)
    outcome = (
        "were merged. To keep them apart"
        if merge
        else "differ in the data, so they stay apart. To merge them"
    )
    notice = Notice(
        f"In column {column.name!r}, similar spellings",
        examples,
        f" {outcome}, use ",
        Option("merge_spellings", not merge),
        ".",
        topic="spellings",
        column=column.name,
    )
    if merge:
        return Verdict(column, (notice,))
    reason = column.reason if column.reason == AS_ASKED else f"{len(spelled):,} levels"
    return Verdict(replace(apart, reason=reason), (notice,))


def settle_target_spellings(column: Column, cells: Cells, features: Iterable[pd.Series]) -> Verdict:
    """The same for a target. The features cannot speak where they may only tell who typed each row."""
    if column.kind != "categorical":
        return Verdict(column)
    levels, names = as_levels(column, cells)
    every_class_varies = np.bincount(levels[levels >= 0]).min() > 1
    is_habit = column.boolean or (every_class_varies and max(map(len, names.tolist())) > 2)
    return settle_spellings(column, cells, [] if is_habit else features)


def _differ(levels: Codes, spellings: Codes, related: Iterable[pd.Series]) -> bool:
    """Test whether the spelling says more about a related column than the level does (nested ANOVA)."""
    from scipy.special import fdtrc  # the tail of the F distribution

    rows = pd.DataFrame({"level": levels, "spelling": spellings})[levels >= 0]
    rows = rows[rows.groupby("spelling")["level"].transform("size") >= FEWEST_ROWS]
    rows = rows[rows.groupby("level")["spelling"].transform("nunique") > 1]
    rows = rows.groupby("spelling").head(MOST_ROWS)
    extra_means = rows["spelling"].nunique() - rows["level"].nunique()
    if not extra_means:
        return False

    p_values = []
    freedom = len(rows) - rows["spelling"].nunique()
    for series in related:
        values = pd.DataFrame(as_numbers(series.reindex(rows.index)), rows.index)
        by_level = values.groupby(rows["level"]).transform("mean")
        by_spelling = values.groupby(rows["spelling"]).transform("mean")
        between = ((by_spelling - by_level) ** 2).sum() / extra_means
        within = ((values - by_spelling) ** 2).sum() / freedom
        p_values += list(fdtrc(extra_means, freedom, between / (within + 1e-12)))
    return bool(min(p_values, default=1) * max(len(p_values), 1) < SIGNIFICANCE)  # Bonferroni
