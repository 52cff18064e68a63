"""Permutation importance: how much worse the held-out rows are predicted once a column is shuffled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from keras_dnn.display import repr_html
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.bootstrap import Bootstrap
from keras_dnn.tabular.model_selection.metrics import UNSEEN, log_losses
from keras_dnn.tabular.model_selection.scoring import Evaluation
from keras_dnn.tabular.preprocessing.encoder import FLOAT_MAX
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns, to_inputs
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

WORK = 10**11  # multiplications to spend, which take a few seconds. More would narrow the ±.
UNIT_WORK = 100  # an activation takes about as long as this many multiplications
FEWEST_ROWS = 300  # Fewer would give mostly noise, so columns are left out instead.
MOST_ROWS = 2000  # Beyond this, the work goes to repeating the shuffles.
FEWEST_COLUMNS = 20  # are shuffled, even if that exceeds the work
MOST_SHUFFLES = 5  # of each column. After so many, the error comes from the rows and not from the shuffles.


class Importance(NamedTuple):
    """The permutation importance of one column.

    Attributes
    ----------
    column : str
    increase : float
        How much the log loss, or for a regression the RMSE, rises when the column is shuffled.
    error : float
        The half-width of its 95% confidence interval. A smaller `increase` than this may be chance.
    """

    column: str
    increase: float
    error: float


class Importances(NamedTuple):
    """The result of `permutation_importance`, which has an example.

    Attributes
    ----------
    ranked : list of Importance
        The shuffled columns, the most important first.
    rows : int
        How many rows were sampled.
    shuffles : int
        How often each column was shuffled.
    columns : int
        How many columns the model reads. In a wide table, `ranked` holds only some of them.
    constant : dict of str to str
        The columns that a shuffle cannot change for the model, each with the reason.
    """

    ranked: list[Importance]
    rows: int
    shuffles: int
    columns: int
    constant: dict[str, str]

    def _repr_html_(self) -> str:
        return repr_html(self)


@one_blas_thread()
@np.errstate(invalid="ignore")  # a resample may draw only rows of weight 0
def permutation_importance(*folds: Evaluation, background: pd.DataFrame | None = None) -> Importances:
    """Measure how much the loss on held-out rows rises when each column is shuffled.

    All the inputs that one column was encoded into are shuffled together. To bound the time, a long table's
    rows are sampled, and of a wide table only the columns that move the first layer most are shuffled.

    Parameters
    ----------
    *folds : Evaluation
        The result of `evaluate`, or the `folds` of the result of `train`. Each fold's model is judged on
        that fold's rows.
    background : DataFrame, optional
        Under a split by time, a fold is too short a stretch to shuffle within. The values then come from
        these rows, such as `result.table.frame`, or by default from those of all folds.

    Returns
    -------
    Importances
        Its `ranked` lists each `column` with the `increase` in log loss or RMSE, and its ± as `error`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, keras_dnn
    >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["a", "b", "noise"])
    >>> table["y"] = table["a"] + 3 * table["b"]
    >>> result = keras_dnn.train(table, target="y", engine="numpy", members=1)
    >>> [found.column for found in keras_dnn.permutation_importance(*result.folds).ranked]
    ['b', 'a', 'noise']
    """
    model = folds[0].model
    names = [column.name for column in in_use(model.columns)]

    # Share out the forward passes that the work allows: first to columns, then to rows, then to shuffles.
    passes = WORK // work_per_row(model)
    column_count = min(len(names), max(passes // FEWEST_ROWS, FEWEST_COLUMNS))
    passes_per_column = passes // column_count
    share = np.clip(passes_per_column, FEWEST_ROWS, MOST_ROWS) / sum(fold.rows for fold in folds)
    scale = float(np.abs(folds[0].truth).max()) or 1  # of the errors, or a square could overflow or vanish
    if model.split.kind != "time":
        background = None
    elif background is None:
        background = pd.concat([fold.frame for fold in folds])
    samples = [_FoldSample(fold, share, scale, background) for fold in folds]
    before = np.concatenate([sample.losses(sample.matrix) for sample in samples])
    shuffles = int(np.clip(passes_per_column // len(before), 1, MOST_SHUFFLES))
    bootstrap = Bootstrap([sample.scored for sample in samples])
    weights = np.array(list(bootstrap.weights()))
    weights /= weights.sum(axis=1, keepdims=True)

    def replicates(row_losses: Array) -> Array:
        loss = weights @ row_losses
        return np.asarray(scale * np.sqrt(loss) if model.classes is None else loss)

    unshuffled = replicates(before)

    def measure(column: int) -> Importance:
        after = np.concatenate([sample.shuffled_losses(column, shuffles) for sample in samples])
        increase = replicates(after) - unshuffled
        return Importance(names[column], float(increase[0]), bootstrap.half_width(increase))

    influence = sum(sample.first_layer_variance(len(names)) for sample in samples)
    chosen = np.argsort(-influence)[:column_count]
    found = Parallel(-1, require="sharedmem")(delayed(measure)(column) for column in chosen)
    found.sort(key=lambda importance: -importance.increase)
    is_varied = np.any([sample.varying_inputs(len(names)) for sample in samples], axis=0)
    constant = {
        names[column]: _why_constant(model, names[column]) for column in chosen if not is_varied[column]
    }
    return Importances(found, len(before), shuffles, len(names), constant)


def work_per_row(model: TableModel) -> int:
    """Estimate the cost of predicting one row, in multiplications."""
    return sum(member.arch.size + UNIT_WORK * sum(member.arch.layer_sizes[1:]) for member in model.members)


def _why_constant(model: TableModel, name: str) -> str:
    """Say why a column is encoded alike in all the sampled rows."""
    if model.split[:2] == ("group", name):
        return "it names the subjects, and says nothing about new ones"
    if any(number.name == name and not number.scale for number in model.encoder.numbers):
        repeats = ", or only repeats the time" if model.split.kind == "time" else ""
        return f"the model ignores it, as it did not vary in training{repeats}"
    return "its values in these rows are all alike to the model"


def _background_inputs(model: TableModel, background: pd.DataFrame, rows: int) -> Inputs:
    """Draw a sample of a series' rows, with their times spread back to the start of training."""
    random = np.random.default_rng(0)
    inputs = to_inputs(background.iloc[random.integers(len(background), size=rows)], model.columns)
    name = model.split.column
    for number in model.encoder.numbers:
        if name and number.name in (name, f"{name}: time") and number.low < number.high < FLOAT_MAX:
            j = [column.name for column in numeric_columns(model.columns)].index(name)
            end = np.nanmax(inputs.numbers[:, j], initial=number.high)
            inputs.numbers[:, j] = random.uniform(number.low, end, rows)
    return inputs


class _FoldSample:
    """A share of one fold's rows, encoded once, and as many `donors` that lend their values in a shuffle."""

    def __init__(self, fold: Evaluation, share: float, scale: float, background: pd.DataFrame | None) -> None:
        rows = np.arange(fold.rows)
        if fold.model.classes is not None:
            rows = rows[fold.truth != UNSEEN]
        size = max(int(share * fold.rows), 2)
        self.scored = fold.take(np.random.default_rng(0).permutation(rows)[:size])
        self.model = fold.model
        self.scale = scale
        self.inputs = self.donor_inputs = to_inputs(self.scored.frame, fold.model.columns)
        self.numbers = fold.model.encoder.to_numbers(self.inputs)
        self.matrix = self.donors = fold.model.encoder.to_matrix(self.numbers, self.inputs).astype(np.float32)
        if background is not None:
            self.donor_inputs = _background_inputs(fold.model, background, self.scored.rows)
            self.donors = fold.model.encode(self.donor_inputs).astype(np.float32)

    def varying_inputs(self, columns: int) -> Array:
        """Count each column's inputs that a shuffle can change."""
        return np.bincount(self.model.encoder.owners, (self.donors != self.matrix[:1]).any(axis=0), columns)

    def first_layer_variance(self, columns: int) -> Array:
        """Estimate the variance that each column gives the first layer: a quick guess at its importance."""
        by_input = self.model.squared_input_weights() * self.donors.var(axis=0)
        return np.bincount(self.model.encoder.owners, by_input, columns)

    def shuffled_losses(self, column: int, shuffles: int) -> Array:
        """Compute each row's loss, as a mean over shuffles of one column."""
        random = np.random.default_rng(column)
        encoder = self.model.encoder
        name = in_use(encoder.columns)[column].name
        inputs = encoder.owners == column
        matrix = self.matrix.copy()
        total = np.zeros(len(matrix))
        for _ in range(shuffles):
            order = random.permutation(len(matrix))
            if name in encoder.joint_columns:
                matrix = self._encoded_with(name, self.donor_inputs.take(order))
            else:
                matrix[:, inputs] = self.donors[:, inputs][order]
            total += self.losses(matrix)
        return total / shuffles

    def _encoded_with(self, name: str, donors: Inputs) -> Array:
        """Encode the rows anew, with one column from the donors. Texts are slow, and stay as they were."""
        encoder = self.model.encoder
        is_shuffled = [column.name == name for column in numeric_columns(encoder.columns)]
        strings = self.inputs.strings | ({name: donors.strings[name]} if name in donors.strings else {})
        inputs = Inputs(np.where(is_shuffled, donors.numbers, self.inputs.numbers), strings)
        fresh = replace(encoder, texts=()).to_numbers(inputs)
        numbers = np.hstack([fresh, self.numbers[:, fresh.shape[1] :]])
        return np.asarray(encoder.to_matrix(numbers, inputs), np.float32)

    def losses(self, matrix: Array) -> Array:
        """Compute each row's squared error or log loss."""
        outputs = self.model.forward(matrix)
        if self.model.classes is None:
            return np.asarray(((outputs[:, 0] - self.scored.truth) / self.scale) ** 2)
        return log_losses(self.scored.truth, self.model.probabilities(outputs))
