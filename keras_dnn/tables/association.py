"""Quick statistical tests of whether one column carries information about another."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.tables.strings import Floats

SAMPLE_ROWS = 2000  # more rows find weaker effects, and take longer
SMOOTHING = 4  # the prior's weight in rows, which shrinks a rare token's mean towards the overall mean
MIN_SPELLING_ROWS = 5  # a rarer spelling is too easily unusual by chance
SIGNIFICANCE = 0.001  # with a larger one, more spellings would stay separate levels by chance


def are_classes(values: pd.Series) -> bool:
    """Tell whether a column holds labels, or so few different numbers that they can be treated as labels."""
    return values.dtype.kind not in "iuf" or values[:SAMPLE_ROWS].nunique() <= 10


def predicts(tokens: Sequence[Sequence[Any]], target: pd.Series) -> bool:
    """Test whether each row's tokens predict the target, by leave-one-out target encoding.

    A row's prediction is the sum, over its tokens, of the smoothed mean target of the other rows with that
    token. It must correlate with the target by four standard errors, or by 0.7 in a small table.
    """
    tokens = [row for row, is_known in zip(tokens, target.notna(), strict=True) if is_known]
    # One entry for each occurrence of a token.
    rows = np.repeat(np.arange(len(tokens)), [len(row) for row in tokens])
    if not len(rows):
        return False
    codes = pd.factorize(np.array([token for row in tokens for token in row], dtype=object))[0]
    counts = np.bincount(codes)[codes]
    threshold = min(0.7, 4 / len(tokens) ** 0.5)

    for y in _centred_scores(target.dropna()).T:
        sum_of_others = np.bincount(codes, y[rows])[codes] - y[rows]
        predictions = np.bincount(rows, sum_of_others / (counts + SMOOTHING), minlength=len(y))
        if predictions.std() * y.std() > 0 and np.corrcoef(predictions, y)[0, 1] > threshold:
            return True
    return False


def spellings_differ(
    levels: NDArray[np.intp], spellings: NDArray[np.intp], related: Iterable[pd.Series]
) -> bool:
    """Test whether a row's spelling says more about a related column than its level does, by nested ANOVA.

    Unlike `predicts`, this allows for the level, and keeps its error rate however many levels there are.
    """
    from scipy.special import fdtrc  # the upper tail of the F distribution

    rows = pd.DataFrame({"level": levels, "spelling": spellings})[levels >= 0]
    rows = rows[rows.groupby("spelling")["level"].transform("size") >= MIN_SPELLING_ROWS]
    rows = rows[rows.groupby("level")["spelling"].transform("nunique") > 1]
    rows = rows.groupby("spelling").head(SAMPLE_ROWS)
    if rows.empty:
        return False

    # The degrees of freedom between and within the spellings.
    df_between = rows["spelling"].nunique() - rows["level"].nunique()
    df_within = len(rows) - rows["spelling"].nunique()
    p_values: list[float] = []
    for series in related:
        scores = pd.DataFrame(_centred_scores(series.reindex(rows.index)), rows.index)
        level_means = scores.groupby(rows["level"]).transform("mean")
        spelling_means = scores.groupby(rows["spelling"]).transform("mean")
        between = ((spelling_means - level_means) ** 2).sum() / df_between
        within = ((scores - spelling_means) ** 2).sum() / df_within
        p_values.extend(fdtrc(df_between, df_within, between / (within + 1e-12)))
    return any(p * len(p_values) < SIGNIFICANCE for p in p_values)  # Bonferroni's correction


def one_hot_commonest(codes: NDArray[np.intp], count: int) -> Floats:
    """One-hot encode the `count` commonest codes, as (rows, count). A tie goes to the lower code."""
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:count]
    return np.asarray(codes[:, None] == commonest, float)


def _centred_scores(values: pd.Series) -> Floats:
    """Encode a column as centred numbers, (rows, k): its ranks, or its five commonest values one-hot."""
    if are_classes(values):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        scores = one_hot_commonest(codes, 5)
    else:
        scores = values.rank(pct=True).fillna(0.5).to_numpy()[:, None]
    return np.asarray(scores - scores.mean(axis=0))
