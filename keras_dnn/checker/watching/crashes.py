"""Tell a crash that is the learner's from one that is owed to what the check made up or left out."""

import ast
from typing import Any

import numpy as np

from keras_dnn.checker.statements import DATA_CALLS
from keras_dnn.checker.watching.project import Project
from keras_dnn.checker.watching.recorder import PRODUCTS, SUMS, owner

# What a notebook or Python 2 would have had to hand.
AT_HAND = {"display", "get_ipython", "reduce", "unicode", "long", "basestring", "raw_input", "file", "cmp"}


def is_certain(error: BaseException, project: Project) -> bool:
    """Whether the error is in the text, so that no data and no missing module could have prevented it."""
    nodes = [node for statement in project.statements for node in ast.walk(statement.node)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    if project.main.unparsed or project.mentioned & {"exec", "globals", "setattr", "__dict__"}:
        return False
    match error:
        case NameError(name=str(name)):
            is_set = any(statement.binds & {name, "*"} for statement in project.statements)
            is_set |= any(isinstance(node, ast.Global) and name in node.names for node in nodes)
            return not (is_set or name in AT_HAND or DATA_CALLS.fullmatch(name))
        case AttributeError(name=str(name)) if own := [
            c for c in classes if c.name == type(error.obj).__name__
        ]:
            attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
            is_set = any(node.attr == name and isinstance(node.ctx, ast.Store) for node in attributes)
            inherits = any(ast.unparse(base) != "object" for c in own for base in c.bases)
            return not (is_set or inherits or name in project.definitions)
    return False


class WayBack:
    """Follows the output's error back through the layers.

    Once the examples have gone forward and met targets of the output's shape, the data has shown that it
    fits. A clash of shapes after that, between sizes of the network's own, is a slip in the backward pass.
    """

    def __init__(self) -> None:
        self.sizes = {1}
        self.errors: dict[int, Any] = {}  # by their owners, and kept so that no other array takes the id

    def follow(self, op: str, operands: tuple[Any, ...], result: Any) -> None:
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        carried = [owner(array) in self.errors for array in arrays]
        if op in PRODUCTS and not self.errors:
            self.sizes.update(*(array.shape for array in arrays))
        if (all if op in SUMS else any)(carried) if any(carried) else self.is_meeting(op, arrays):
            self.errors[owner(result)] = result

    def is_meeting(self, op: str, arrays: list[Any]) -> bool:
        if op not in ("sub", "subtract", "truediv", "divide") or len(arrays) != 2 or self.sizes == {1}:
            return False
        are_targets = {
            bool(array.dtype.kind != "O" and ((array == 0) | (array == 1)).all()) for array in arrays
        }
        return arrays[0].shape == arrays[1].shape and len(are_targets) == 2

    def clashes(self, operands: tuple[Any, ...]) -> bool:
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        is_own = len(arrays) == 2 and all(self.sizes.issuperset(array.shape) for array in arrays)
        return is_own and any(owner(array) in self.errors for array in arrays)
