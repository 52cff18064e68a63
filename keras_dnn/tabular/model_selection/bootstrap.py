"""Bootstrap confidence intervals. The ± of a score or an importance is the half-width of a 95% interval."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_dnn.tabular.model_selection.metrics import Metrics, Scorer, finite_or_none
from keras_dnn.tabular.model_selection.splitting import quantile_bins
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

if TYPE_CHECKING:
    from keras_dnn.tabular.model_selection.scoring import Evaluation

RESAMPLES = (30, 300)  # fewest and most. More give a steadier ±, and take longer.
RESAMPLED_CELLS = 10**7  # rows × outputs × resamples: the budget that sets their number within that range
TIME_BLOCKS = 12  # for the block bootstrap of a series. Fewer are more independent, but give a noisier ±.
MOST_GROUPS = 2000  # Beyond this, rows or subjects are resampled in bundles, which is quicker.
Z_95 = 1.96  # standard errors in the half-width of a 95% interval


class Estimate(NamedTuple):
    """Some metrics, and the half-width of each one's 95% confidence interval."""

    metrics: Metrics
    uncertainty: Metrics


class Bootstrap:
    """Resamples of the folds' pooled rows. Rows that depend on each other are drawn together.

    A statistic's replicates are an array: its value on the rows as they are, and then on each resample.
    All statistics see the same resamples, so subtracting two such arrays gives a paired comparison.
    """

    def __init__(self, folds: Sequence["Evaluation"]) -> None:
        self.weight = np.concatenate([fold.row_weights for fold in folds])
        self.group = _resampling_groups(folds)
        self.group_count = count = self.group.max() + 1
        resamples = np.clip(RESAMPLED_CELLS // len(self.group) // folds[0].model.n_outputs, *RESAMPLES)
        # How often each resample draws each group.
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples)
        self.draws = np.vstack([np.ones(count), draws])

    def weights(self) -> Iterator[Array]:
        """Yield the rows' own weights, and then their weights in each resample."""
        return (self.weight * draw[self.group] for draw in self.draws)

    @one_blas_thread()
    @np.errstate(all="ignore")
    def replicates(self, scorers: Mapping[str, Scorer]) -> dict[str, Array]:
        """Compute each scorer's replicates."""
        values = [[scorer(weight) for scorer in scorers.values()] for weight in self.weights()]
        return dict(zip(scorers, np.transpose(values), strict=True))

    def estimate(self, replicates: Mapping[str, Array]) -> Estimate:
        """Give each statistic's value and its ±."""
        return Estimate(
            {name: finite_or_none(values[0]) for name, values in replicates.items()},
            {name: finite_or_none(self.half_width(values)) for name, values in replicates.items()},
        )

    def half_width(self, replicates: Array) -> float:
        """Estimate the ± of a 95% interval, by the normal approximation."""
        values = np.extract(np.isfinite(replicates[1:]), replicates[1:])
        if len(values) < 2 or self.group_count < 2:
            return np.nan
        z = Z_95 * (1 + 2 / self.group_count)  # wider for few groups, much as Student's t is
        scale = np.abs(values).max() or 1  # or a square could overflow
        return float(z * scale * np.std(values / scale))

    @np.errstate(all="ignore")
    def verdict(self, loss: Array, rival_loss: Array) -> str:
        """Say whether a loss is "better" or "worse" than a rival's, or "level" with it within chance."""
        gain = rival_loss - loss
        rounding = 1e-9 * abs(rival_loss[0])
        if abs(gain[0]) > self.half_width(gain) + rounding:
            return "better" if gain[0] > 0 else "worse"
        return "level"


def _resampling_groups(folds: Sequence["Evaluation"]) -> Array:
    """Number the rows so that those with the same number are resampled together."""
    rows = sum(fold.rows for fold in folds)
    if any(fold.groups is None for fold in folds):
        return np.arange(rows) % MOST_GROUPS
    groups = np.concatenate([np.asarray(fold.groups) for fold in folds])
    groups = np.unique(groups, return_inverse=True)[1]
    if groups.max() < 3:  # too few to draw from, as where all rows are of one year
        return np.arange(rows) * min(TIME_BLOCKS, rows) // rows
    if folds[0].model.split.kind == "time":  # errors that are close in time are alike
        return quantile_bins(groups, TIME_BLOCKS)
    return groups % MOST_GROUPS
