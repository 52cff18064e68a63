"""Store in a model what drift and reasons need to know of its training rows."""

from dataclasses import replace

from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.inspection.histograms import fit_histograms
from keras_dnn.tabular.inspection.integrated_gradients import mean_effects
from keras_dnn.tabular.model import TableModel

# The training rows that the mean effects come from. More bring the starting value of the reasons nearer to
# the mean prediction, but each costs as much as several epochs of it.
MEAN_ROWS = 2000
MEAN_ROWS_ON_A_BUDGET = 500


def with_summaries(model: TableModel, dataset: Dataset, config: Config) -> TableModel:
    """Give a finished model each column's histogram and mean effect."""
    effects = mean_effects(model, dataset.inputs, MEAN_ROWS_ON_A_BUDGET if config.seconds else MEAN_ROWS)
    return replace(model, histograms=fit_histograms(model, dataset), mean_effects=effects)
