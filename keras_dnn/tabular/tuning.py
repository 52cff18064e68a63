"""Compare depths, widths and activations by cross-validation, and refit the winner on every row."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import InputError, Notice
from keras_dnn.progress import OnProgress, shown
from keras_dnn.tables import Source, Table
from keras_dnn.tabular.config import PARAMETERS, Config, chosen
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.estimators import DNNEstimator, fitted_estimator
from keras_dnn.tabular.fitting import decision_notices, fit
from keras_dnn.tabular.model_selection.candidates import Candidate, candidates
from keras_dnn.tabular.model_selection.metrics import main_metric
from keras_dnn.tabular.model_selection.splitting import scoring_folds
from keras_dnn.tabular.model_selection.trials import Trial, run_trials
from keras_dnn.tabular.preparation import SplitRequest
from keras_dnn.tabular.problem import load_problem, split_notices
from scratch_ref import DivergedError
from scratch_ref.checks import whole_number

FEWEST_FOLDS = 3  # to give a spread
TRIALS = 13  # without a budget: no hidden layer, then three rounds of four depths
TRIAL_MEMBERS = 2  # enough to rank the candidates; the winner is refitted with the full number
SEARCH_SHARE = 0.9  # of the progress; the rest is the refit


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(NotebookDisplay):
    estimator: DNNEstimator  # the winner, refitted on every row
    trials: list[Trial]  # the best first, and those that diverged last
    metric: str  # that ranks them, such as "log_loss" or "rmse"
    table: Table
    notices: list[Notice]  # the table's, then those of the search

    @property
    def best(self) -> Trial:
        """Its score is optimistic, since it was chosen for that score."""
        return self.trials[0]

    @property
    def split(self) -> Split:
        return self.estimator.model_.split

    def __repr__(self) -> str:
        return f"Tuning(trials={len(self.trials)}, best={self.best})"


def tune(
    data: Table | Source,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    time: str | None = None,
    group: str | None = None,
    split: str = "auto",
    weight: str | None = None,
    on_progress: OnProgress = None,
    on_notice: Callable[[Notice], object] = lambda notice: None,
    **options: Any,
) -> Tuning:
    """Search until `trials` have run or `seconds` have passed. Save the winner with `.estimator.save(path)`.

    The other keywords are those of `train`; a parameter of the estimator that is among them stays fixed.
    `grid` lists values for any others, and takes the place of the usual candidates.
    """
    if trials is not None:
        whole_number("trials", trials)
    if seconds is not None and not seconds > 0:
        raise InputError(f"the time must be above 0 seconds; got {seconds!r}")
    fixed = {name: options.pop(name) for name in PARAMETERS if name in options}
    asked = None if grid is None else _from_grid(grid, fixed)
    wishes = SplitRequest(time, group, split)
    table, dataset, config, notices = load_problem(data, {"random_state": 0} | fixed, options, wishes, weight)

    random = config.random()
    if not (folds := scoring_folds(dataset, random, at_least=FEWEST_FOLDS)):
        raise InputError("There are too few rows to cross-validate. Use train.")
    notices += split_notices(dataset, folds)
    for notice in notices:  # before the wait
        on_notice(notice)
    queue = (asked or candidates(fixed, random))[: trials or (None if seconds or grid else TRIALS)]
    cheap = replace(config, members=chosen(config.members, TRIAL_MEMBERS))
    with shown("Tuning", on_progress) as report:
        done = run_trials(
            queue, dataset, cheap, folds, seconds or math.inf, lambda s: report(SEARCH_SHARE * s)
        )
        done.sort(key=lambda trial: math.inf if trial.mean is None else trial.mean)
        if done[0].error:
            raise DivergedError(f"Every trial diverged. In the first, {done[0].error}")
        config = replace(config, **done[0].parameters)
        model = fit(dataset, config, lambda s: report(SEARCH_SHARE + (1 - SEARCH_SHARE) * s), baseline=True)

    late = [
        Notice(f"With {trial.parameters}, {trial.error}", topic="diverged") for trial in done if trial.error
    ]
    late += decision_notices(model, config, dataset)
    if len(done) < len(queue):
        late.append(Notice(f"The time ran out after {len(done)} of {len(queue)} trials.", topic="time"))
    for notice in late:
        on_notice(notice)
    return Tuning(fitted_estimator(model, config.parameters), done, main_metric(model), table, notices + late)


def _from_grid(grid: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any]) -> list[Candidate]:
    for name, values in grid.items():
        if (
            name in fixed
            or name not in PARAMETERS
            or name in ("class_weight", "loss", "quantile", "positive", "drop_outliers")
        ):
            raise InputError(f"The grid cannot vary {name!r}: it is fixed, or no parameter of the network.")
        if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
            raise InputError(f"The grid needs a list of values for {name!r}; got {values!r}.")
    queue = list(ParameterGrid(grid))
    for candidate in queue:
        Config(**fixed, **candidate)
    return queue
