"""How a score is named and written."""

import math
from collections.abc import Callable

NAMES = {"log_loss": "Log loss", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def score_name(key: str) -> str:
    return NAMES.get(key, key.capitalize())


def score_text(key: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    if key in ("rmse", "mae"):  # in the target's units, of any size
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.5g}"
    return f"{value:z.4f}"


def rounding_like(largest: float, digits: int = 3) -> Callable[[float], str]:
    """Write a column of numbers with the same decimals: enough for so many digits of the largest."""
    decimals = digits - 1 - math.floor(math.log10(largest)) if 0 < largest < math.inf else digits
    return (f"{{:z,.{max(decimals, 0)}f}}" if largest < 1e12 and decimals < 9 else "{:z.1e}").format
