"""The rounding floor: how far two correct implementations may differ where terms cancel.

Each tensor is one step away from its inputs. An input's `doubt` is the difference already accepted in
it, plus its last bit. The floor is that doubt pushed through the one step, so it is as tiny as the
step's terms are, and it does not compound with depth. docs/parity.md has the derivation.
"""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from scratch_ref.architecture import NORM_EPSILON
from scratch_ref.notation import Array, Trace

MARGIN = 32  # for what a trace does not show: the single weights, dropout's scale, sample weights
MAX_GAIN = 1e4

# Our own tensors are numbered (dW2). Those of a foreign model carry their layer's name (dW[hidden]).
NAME = re.compile(r"(d?)(X|U|Z|N|A|S|W|b|gamma|beta)(\d*|\[.*\])", re.DOTALL)
NOTHING = np.zeros((1, 1))


class Rounding:
    """Call `floor` and then `accept` for each tensor, in the order of computation."""

    def __init__(self, names: Iterable[str], dtype: str) -> None:
        self.eps = float(np.finfo(dtype).eps)
        self.underflow = float(np.finfo(dtype).tiny) / self.eps  # TensorFlow flushes the tiniest terms to 0
        self.sizes: Trace = {}
        self.doubts: Trace = {}
        self.straddles: Trace = {}
        self.spreads: Trace = {}
        self.chain = [name for name in names if NAME.fullmatch(name) and name[0] in "XUZNAS"]
        self.before = {name: previous for previous, name in pairwise(self.chain)}
        self.after = dict(pairwise(self.chain))

    def accept(self, name: str, ours: Array, theirs: Array, allowance: Array) -> None:
        if ours.ndim == 2:
            self.sizes[name] = np.maximum(abs(ours), abs(theirs))
            self.doubts[name] = np.minimum(abs(ours - theirs), allowance) + self.eps * self.sizes[name]
            self.straddles[name] = (np.sign(ours) != np.sign(theirs)) & (abs(ours - theirs) <= allowance)
            self.spreads[name] = ours.std(axis=1, keepdims=True)

    def floor(self, name: str, values: Array) -> Array:
        """A floor for each element of `values`. It is 0 for a tensor that is not a known step."""
        try:
            return np.broadcast_to(MARGIN * self._step(name, values), values.shape)
        except (LookupError, ValueError):  # an input of the step is missing, or has the wrong shape
            return np.zeros(values.shape)

    def _step(self, name: str, values: Array) -> Array:
        if name == "J":
            return self._cost(values)
        if name in self.chain:
            return self._forward(name, values)
        if name[1:] in self.after:
            return self._backward(name[1:], values)
        if (match := NAME.fullmatch(name)) and match[1] and name[1:] not in self.chain:
            return self._parameter_gradient(match[2], match[3], values)
        return NOTHING

    def _forward(self, name: str, values: Array) -> Array:
        source = self.before.get(name)
        if source is None:  # the trace has no X, so take its terms to be of size 1
            return NOTHING + self.eps
        if name[0] in "AS":  # slopes are about 1 at most, and e^z − 1 cancels terms of size 1
            return self.doubts[source].max(axis=0) + self.eps
        if self._normalises(name):
            return self._scale(source, values.std(axis=1, keepdims=True)) * by_unit(self.doubts[source])
        return gain(values, self.sizes[source]) * self.doubts[source].max(axis=0)

    def _cost(self, J: Array) -> Array:
        """A confident network takes log(Σ e^z) near 1. No loss is steeper in Z than about √J."""
        Z, A = self.chain[-2:]
        return np.asarray(self.eps * min(self.sizes[A].max(), 1) + np.sqrt(abs(J)) * self.doubts[Z].max())

    def _backward(self, name: str, values: Array) -> Array:
        """The gradient of `name`, from the gradient of the tensor that is made from it."""
        result = self.after[name]
        if f"d{result}" not in self.sizes and result == self.chain[-1]:  # dZL = A − Y
            return self.doubts[result].max(axis=0)
        size, doubt = self.sizes[f"d{result}"], self.doubts[f"d{result}"]
        if result[0] == "S":  # softmax
            return doubt.max(axis=0) + size.max(axis=0) * self.doubts[result].max(axis=0)
        if result[0] == "A":  # g′ bends only near 0, and may jump where the two sides straddle a kink
            bend = self.doubts[name] * np.exp(-self.sizes[name] / 2)
            return doubt + size * (bend + self.straddles[name])
        if self._normalises(result):
            return self._scale(name, self.spreads[result]) * by_unit(self._doubt_of_product(result))
        weight = max(gain(values, size), gain(self.sizes[result], self.sizes[name]))
        return weight * doubt.max(axis=0)

    def _parameter_gradient(self, symbol: str, layer: str, values: Array) -> Array:
        made_by = "UZ" if symbol in ("W", "b") else "NZ"
        result = [name for s in made_by if (name := s + layer) in self.chain][0]  # noqa: RUF015
        size, doubt = self.sizes[f"d{result}"], self.doubts[f"d{result}"]
        if symbol in ("b", "beta"):
            return doubt.mean(axis=1, keepdims=True)
        if symbol == "gamma":
            return self._doubt_of_product(result).mean(axis=1, keepdims=True)
        if source := self.before.get(result):
            return (doubt @ self.sizes[source].T + size @ self.doubts[source].T) / size.shape[1]
        X = np.maximum(self.sizes[result].max(axis=0), gain(values, size))
        return (doubt * X).mean(axis=1, keepdims=True)

    def _normalises(self, name: str) -> bool:
        return name[0] == "N" or self.before.get(name) == f"U{name[1:]}"

    def _scale(self, source: str, spread: Array) -> Array:
        """gamma / √(variance + ε) for each unit, read from its spread before and after."""
        return np.maximum(spread, 1) / np.sqrt(self.spreads[source] ** 2 + NORM_EPSILON)

    def _doubt_of_product(self, name: str) -> Array:
        """The doubt in dZ · Û, where Û = (U − mean) / deviation is about the size of Z."""
        source = self.before[name]
        U_hat_doubt = self._scale(source, self.spreads[name]) * by_unit(self.doubts[source])
        return self.doubts[f"d{name}"] * (1 + self.sizes[name]) + self.sizes[f"d{name}"] * U_hat_doubt


def gain(result: Array, source: Array) -> float:
    """The size of the weights, which a trace shows only by what they do. Never taken as less than 1."""
    return float(np.clip(abs(result).max() / source.max(), 1, MAX_GAIN)) if source.any() else 1.0


def by_unit(values: Array) -> Array:
    return np.max(values, axis=1, keepdims=True)
