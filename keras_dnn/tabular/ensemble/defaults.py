"""What "auto" stands for: four styles of member, and hyperparameters that follow the size of the table.

The members are trained in rounds, with one member of each style in a round. The first round may be a pilot
run, whose best epochs set the length of the later runs. `rounds.py` trains them.
"""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.config import Config, epoch_settings, unless_auto
from scratch_ref import Architecture, History, Settings

MIN_EARLY_STOPPING_ROWS = 40  # a smaller table has none to spare for early stopping
# A larger table overfits little, so it gets fewer members and epochs, larger batches and less regularisation.
LARGE_TABLE = 20_000
LARGE_TABLE_EPOCHS = 20
LARGE_TABLE_PATIENCE = 5  # epochs. So many validation rows give a steady loss, and a rise shows early.
MOST_BUDGET_MEMBERS = 48  # however long the time budget. More would gain nothing, and slow prediction.
SHORT_BUDGET = 10  # seconds, too few to wait for TensorFlow or for worker processes
# Members in each fold of a cross-validation. More bring the score nearer the final model's, and take longer.
MIN_CV_MEMBERS = 3
MAX_CV_MEMBERS = 8
PILOT_FACTOR = 1.7  # later runs last this many times the pilot's best epoch: more overfit, fewer underfit
PILOT_LIMITS = (0.25, 1.5)  # but stay within these multiples of its planned epochs, since one run is noisy
HIDDEN_UNITS = 64  # in a hidden layer. Wider ones are slower, and pay off only with more to learn.
MORE_UNITS = 32  # for several outputs
BATCH_SIZES = {0: 16, 400: 32, 1000: 64, 2500: 128, LARGE_TABLE: 512, 300_000: 1024}  # beyond so many rows
PROCESS_STEPS = 20_000  # fewer training steps are over before worker processes have started
RATE_FACTORS = {"momentum": 0.5, "nesterov": 0.5, "rmsprop": 0.25}  # on a style's rate, which suits AdamW


class Style(NamedTuple):
    """The hyperparameters and the input scaling of one kind of member."""

    depth: int  # hidden layers
    activation: str
    learning_rate: float
    dropout: float
    initializer: str = "auto"
    by_relevance: bool = False  # has each input scaled by its relevance
    bin_gain: float = 0.0  # scales the bins; at 0 they are not read at all
    standardised: bool = False  # has each number scaled by its standard deviation, not by its quartiles
    whitened: bool = False  # has the numbers decorrelated

    def monotone(self) -> "Style":
        """Adapt the style to monotone columns. Their bounds regularise, so less dropout is needed."""
        activation = self.activation
        if activation == "silu":  # which dips. ELU suits the bins, and without them ReLU bends more readily.
            activation = "elu" if self.bin_gain else "relu"
        return self._replace(activation=activation, dropout=self.dropout / 2)


# No style wins on every table, and they err differently, so their weighted average beats each.
# For sharp thresholds and useless columns:
GUIDED = Style(
    2, "silu", learning_rate=0.025, dropout=0.05, initializer="lecun", by_relevance=True, bin_gain=1
)
# For interactions between columns:
DEEP = Style(3, "silu", learning_rate=0.02, dropout=0.1)
# For smooth trends:
SMOOTH = Style(2, "tanh", learning_rate=0.01, dropout=0.1, bin_gain=0.25, standardised=True)
# For small differences between strongly correlated columns:
WHITENED = DEEP._replace(standardised=True, whitened=True)


class Defaults:
    """A Config, with each "auto" filled in for a table of this many rows."""

    def __init__(self, config: Config, rows: int, for_scoring: bool = False) -> None:
        self.config = config
        self.rows = rows
        self.is_large = rows > LARGE_TABLE
        self.members = unless_auto(config.members, 6 if self.is_large else 12)
        styles = [DEEP, GUIDED, SMOOTH] if config.bins == 0 else [GUIDED, DEEP, SMOOTH]
        if self.is_large:
            styles = [style._replace(dropout=0) for style in (styles[0], SMOOTH)]
        elif self.members % 4 == 0:
            styles.append(WHITENED)
        self.styles = styles[: 1 if config.has_tiny_budget else self.members]
        self.early_stopping = unless_auto(config.early_stopping, rows >= MIN_EARLY_STOPPING_ROWS)

        # A round's members validate on the same fold, so that the styles can be compared. With a single round
        # no member trains on that fold, which will do only for a model that is scored and thrown away.
        rounds = self.members // len(styles)
        self.shares_folds = rounds >= (1 if for_scoring else 2) and not self.is_large
        # What the first round decides: the epochs of the later rounds, or their number.
        finds_epochs = self.early_stopping and config.epochs == "auto"
        self.has_pilot_run = rounds >= 2 and finds_epochs and not self.is_large
        self.may_stop_adding = self.is_large and self.early_stopping and config.members == "auto"
        # Rounds pool their validation rows, so each can spare fewer, and train on more.
        self.folds = 10 if self.is_large or (self.shares_folds and rows >= 400) else 5

        # The epochs fall with the root of the rows. Without early stopping, a long run would overfit.
        most_epochs = 120 if self.early_stopping else 40
        if self.is_large:
            most_epochs = LARGE_TABLE_EPOCHS
        self.epochs = unless_auto(config.epochs, round(np.clip(55 * sqrt(6000 / rows), 2, most_epochs)))
        batch_size = max(size for fewest, size in BATCH_SIZES.items() if rows > fewest)
        self.batch_size = unless_auto(config.batch_size, batch_size)

        self.most_members = unless_auto(
            config.members, MOST_BUDGET_MEMBERS if config.seconds else self.members
        )
        self.is_hurried = config.seconds is not None and config.seconds < SHORT_BUDGET
        self.engine = "numpy" if self.is_hurried else config.engine  # both give the same model

    def wants_processes(self, fits: int = 1) -> bool:
        """Say whether so many fits are worth starting worker processes for.

        In threads, the NumPy engine's short operations would take turns under Python's global lock.
        """
        steps = fits * self.members * self.epochs * self.rows / self.batch_size
        return self.engine == "numpy" and steps > PROCESS_STEPS and not self.is_hurried

    def after_pilot(self, pilot: History, settings: Settings) -> Settings:
        """Plan a run that ends somewhat after the pilot run's best epoch, its rate decaying to 0 by then."""
        shortest, longest = (share * settings.epochs for share in PILOT_LIMITS)
        epochs = int(np.clip(PILOT_FACTOR * pilot.kept_epoch, shortest, longest))
        return replace(settings, **epoch_settings(epochs))

    def scoring_members(self, folds: int) -> int:
        """Divide the default members among the folds, so that cross-validation costs about one fit."""
        share = int(np.clip(self.members // max(folds, 1), MIN_CV_MEMBERS, MAX_CV_MEMBERS))
        return unless_auto(self.config.members, len(self.styles) if self.is_large else share)

    def fold_of(self, member: int) -> int:
        """Give the number of the fold that a member validates on."""
        return member // len(self.styles) if self.shares_folds else member

    def architecture(self, style: Style, inputs: int, outputs: int, task: str) -> Architecture:
        """Build a style's architecture, except where the Config overrides it."""
        units = HIDDEN_UNITS + MORE_UNITS * (outputs > 1)
        hidden = (units,) * style.depth
        return self.config.architecture(inputs, outputs, task, hidden, style.activation, style.dropout)

    def settings(self, learning_rate: float, arch: Architecture) -> Settings:
        """Build the training settings. A large network gets a lower rate, as a step moves its output more."""
        inputs, *hidden, _ = arch.layer_sizes
        for_inputs = sqrt(max(inputs / 256, 1))
        for_width = max(max(hidden, default=0) / 128, 1)
        for_depth = max(len(hidden) / 3, 1)
        learning_rate *= RATE_FACTORS.get(self.config.optimizer, 1)
        learning_rate /= for_inputs * for_width * for_depth
        weight_decay = 0.02 if self.is_large else 0.05
        settings = self.config.settings(learning_rate, self.epochs, self.batch_size, weight_decay)
        if self.is_large and self.config.epochs == "auto":
            return replace(settings, patience=LARGE_TABLE_PATIENCE)
        return settings
