"""What "auto" stands for: four styles of member, and settings that follow the size of the table."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.config import Config, chosen, pace
from scratch_ref import Architecture, History, Settings

ROWS_TO_VALIDATE = 40  # a smaller table has none to spare
SCOUTED_ROWS = 50_000  # a larger table has too few epochs to choose among
FEWEST_TO_SCORE, MOST_TO_SCORE = 3, 8  # members in a fold. On a large table they differ little.
BEYOND_BEST, AFTER_SCOUT = 1.7, (0.25, 1.5)  # times the best epoch, but within these times its run
UNITS, MORE_UNITS, MANY_ROWS = 64, 32, 20_000  # a layer gets more for many rows, and for several outputs
PROCESS_STEPS = 10_000  # fewer are over before processes have started
RATE_FACTORS = {"momentum": 0.5, "nesterov": 0.5, "rmsprop": 0.25}


class Style(NamedTuple):
    depth: int  # hidden layers
    activation: str
    learning_rate: float
    dropout: float
    initializer: str = "auto"
    guided: bool = False  # has each input scaled by its relevance
    bin_gain: float = 0.0  # scales the bins; at 0 they are not read at all
    standardised: bool = False  # has each number scaled by its deviation, not by its quartiles
    whitened: bool = False  # has the correlations taken out of the numbers


# No style wins on every table, and they err differently, so their weighted average beats each.
# In turn they suit: thresholds and useless columns; columns that matter together; trends; and small
# differences between columns that are much alike.
GUIDED = Style(2, "silu", 0.025, 0.05, "lecun", guided=True, bin_gain=1)
DEEP = Style(3, "silu", 0.02, 0.1)
SMOOTH = Style(2, "tanh", 0.01, 0.1, bin_gain=0.25, standardised=True)
WHITENED = Style(3, "silu", 0.02, 0.1, standardised=True, whitened=True)


class Defaults:
    """A Config, with each "auto" filled in for a table of this many rows."""

    def __init__(self, config: Config, rows: int, for_scoring: bool = False) -> None:
        self.config, self.rows = config, rows
        self.members = chosen(config.members, 12 if rows <= SCOUTED_ROWS else 6)
        styles: tuple[Style, ...] = (DEEP, GUIDED, SMOOTH) if config.bins == 0 else (GUIDED, DEEP, SMOOTH)
        if self.members % 4 == 0:
            styles += (WHITENED,)
        self.styles = styles[: self.members]
        self.early_stopping = chosen(config.early_stopping, rows >= ROWS_TO_VALIDATE)
        # In a round, each style validates on the same fold, so that they can be compared. In a single round
        # that fold teaches nobody, which will do only for a model that is scored and thrown away.
        rounds = self.members // len(styles)
        self.in_rounds = rounds >= (1 if for_scoring else 2)
        self.scouts = rounds >= 2 and self.early_stopping and config.epochs == "auto" and rows <= SCOUTED_ROWS
        # Rounds pool their validation rows, so each can spare fewer, and learn from more.
        self.folds = 10 if self.in_rounds and rows >= 400 else 5
        usual_epochs = round(np.clip(55 * sqrt(6000 / rows), 2, 120 if self.early_stopping else 40))
        usual_batch = 16 * 2 ** int(np.searchsorted([400, 1000, 2500, 20_000, 40_000, 300_000], rows))
        self.epochs = chosen(config.epochs, usual_epochs)
        self.batch_size = chosen(config.batch_size, usual_batch)

    def wants_processes(self, fits: int = 1) -> bool:
        """The NumPy engine's short operations would take turns in threads, under Python's global lock."""
        steps = fits * self.members * self.epochs * self.rows / self.batch_size
        return self.config.engine == "numpy" and steps > PROCESS_STEPS

    def after(self, scout: History, settings: Settings) -> Settings:
        """A run that ends a little after the scout's best epoch, with its rate falling to 0 by then."""
        least, most = (share * settings.epochs for share in AFTER_SCOUT)
        return replace(settings, **pace(int(np.clip(BEYOND_BEST * scout.kept_epoch, least, most))))

    def scoring_members(self, folds: int) -> int:
        """The folds that score a model share its number of members, so that scoring costs about one fit."""
        share = int(np.clip(self.members // max(folds, 1), FEWEST_TO_SCORE, MOST_TO_SCORE))
        return chosen(self.config.members, share if self.rows <= SCOUTED_ROWS else FEWEST_TO_SCORE)

    def fold_of(self, member: int) -> int:
        return member // len(self.styles) if self.in_rounds else member

    def architecture(self, style: Style, inputs: int, outputs: int, task: str) -> Architecture:
        hidden = (UNITS + MORE_UNITS * ((self.rows > MANY_ROWS) + (outputs > 1)),) * style.depth
        return self.config.architecture(inputs, outputs, task, hidden, style.activation, style.dropout)

    def settings(self, learning_rate: float, arch: Architecture) -> Settings:
        """The wider and the deeper a network, the further one step moves its output."""
        inputs, *hidden, _ = arch.layer_sizes
        caution = sqrt(max(inputs / 256, 1)) * max(max(hidden, default=0) / 128, 1) * max(len(hidden) / 3, 1)
        return self.config.settings(
            learning_rate=learning_rate * RATE_FACTORS.get(self.config.optimizer, 1) / caution,
            epochs=self.epochs,
            batch_size=self.batch_size,
        )
