"""Rewrite a learner's code so that it reports what it does, and does the same as before.

    Z = W @ X + b     becomes    Z = __watch__.named(2, __watch__.apply(1, __watch__.apply(0, W, X), b))

The numbers stand for `Site`s. Each loop's body goes into `with __watch__.iteration(site)`, and each simple
statement into a `try`, so that the file can go on where its data is missing.
"""

import ast
import builtins
import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from keras_dnn.checker.statements import Statement, compiled
from keras_dnn.checker.verdict import located

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.MatMult: "matmul"}
OPERATORS |= {ast.Pow: "pow"}
# What NumPy and Python have since removed, and old files still use.
REMOVED = {"float": "float64", "int": "int64", "float_": "float64", "mat": "asmatrix", "asfarray": "float64"}
REMOVED |= {"clock": "perf_counter", "asscalar": "sum", "product": "prod", "NaN": "nan", "Inf": "inf"}
RENAMED = {"iteritems": "items", "itervalues": "values", "iterkeys": "keys"}


@dataclass(frozen=True, eq=False)
class Site:
    """A place in the code where something is computed."""

    filename: str
    line: int
    op: str  # an operator such as "sub" or "isub", a function such as "dot", "=" or "loop"
    operands: tuple[str, ...]  # as they are written
    variable: str  # what the statement assigns to, or else the function that it returns from

    @property
    def takes_from_part(self) -> bool:
        """As in `a[i] -= 1`, or `a[i] = a[i] - 1`."""
        return (
            self.op in ("sub", "isub") and self.variable.endswith("]") and self.operands[0] == self.variable
        )

    def place(self) -> dict[str, Any]:
        return located(self.filename, self.line, self.variable)


class Rewriter(ast.NodeTransformer):
    def __init__(self, trains: Callable[[ast.AST], bool]) -> None:
        self.trains = trains
        self.sites: list[Site] = []
        self.codes: dict[Statement, CodeType] = {}
        self.filename = self.function = self.variable = ""

    def code_of(self, statement: Statement) -> CodeType:
        """Each statement is rewritten once, so that its sites are the same in every run."""
        if statement not in self.codes:
            self.filename = statement.filename
            node = ast.fix_missing_locations(self.visit(copy.deepcopy(statement.node)))
            self.codes[statement] = compiled(node, statement.filename)
        return self.codes[statement]

    def site(self, node: ast.expr | ast.stmt, op: str, *operands: ast.AST) -> ast.Constant:
        written = tuple(map(ast.unparse, operands))
        self.sites.append(Site(self.filename, node.lineno, op, written, self.variable))
        return ast.Constant(len(self.sites) - 1)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if type(node.op) not in OPERATORS:
            return self.generic_visit(node)
        site = self.site(node, OPERATORS[type(node.op)], node.left, node.right)
        return hook("apply", node, site, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.USub) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return hook("apply", node, self.site(node, "neg", node.operand), self.visit(node.operand))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        site = self.site(node, getattr(node.func, "attr", getattr(node.func, "id", "")), *owner, *node.args)
        self.generic_visit(node)
        node.func = hook("callee", node, site, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if getattr(node.value, "id", "") in ("np", "numpy", "time"):
            node.attr = REMOVED.get(node.attr, node.attr)
        node.attr = RENAMED.get(node.attr, node.attr)
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if type(node.op) not in OPERATORS:
            return self.generic_visit(node)
        self.variable, current = ast.unparse(node.target), copy.deepcopy(node.target)
        current.ctx = ast.Load()
        site = self.site(node, "i" + OPERATORS[type(node.op)], current, node.value)
        value = hook("apply", node, site, current, self.visit(node.value))
        return self.guarded(ast.copy_location(ast.Assign([node.target], value), node), [node.target])

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return node
        targets: list[ast.expr] = node.targets if isinstance(node, ast.Assign) else [node.target]
        match targets[0], node.value:
            case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values) and not any(
                map(is_starred, values)
            ):
                values[:] = map(self.named, names, values)
            case ast.Tuple(), _:
                node.value = self.named(targets[0], node.value)
                unpacked = [
                    part.id
                    for part in ast.walk(targets[0])
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
                ]
                return self.guarded(node, targets, then=supplied(unpacked, node))
            case _:
                node.value = self.named(targets[0], node.value)
        return self.guarded(node, targets)

    def named(self, target: ast.expr, value: ast.expr) -> ast.expr:
        self.variable = ast.unparse(target)
        return hook("named", value, self.site(target, "="), self.visit(value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.visit_Assign(node)

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.variable = self.function
        if node.value:
            node.value = hook("named", node, self.site(node, "="), self.visit(node.value))
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Constant):
            return node
        self.variable, prints = "", ast.unparse(node).startswith(("print", "(() and", "() and"))
        self.generic_visit(node)
        return self.guarded(node, [], always=prints)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        names = [alias.asname or alias.name.partition(".")[0] for alias in node.names if alias.name != "*"]
        names = [name for name in names if name not in ("xrange", *vars(builtins))]  # as from `past` or `six`
        return self.guarded(node, [ast.Name(name, ast.Store()) for name in names])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        return ast.copy_location(ast.Pass(), node) if node.module == "__future__" else self.visit_Import(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Imports that have a fallback of their own must be free to fail."""
        return node if isinstance(node.body[0], ast.Import | ast.ImportFrom) else self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self.function, trains = self.function, node.name, self.trains(node)
        self.generic_visit(node)
        node.body[:0] = supplied([argument.arg for argument in node.args.args if trains], node)
        self.function = outer
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        watched = ast.withitem(hook("iteration", node, self.site(node, "loop")))
        self.generic_visit(node)
        node.body = [ast.copy_location(ast.With([watched], node.body), node)]
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        return self.visit_For(node)

    def guarded(
        self, node: ast.stmt, targets: list[ast.expr], always: bool = False, then: Iterable[ast.stmt] = ()
    ) -> ast.AST:
        """If the statement fails and that is forgiven, what it would have set is made up."""
        rescue: list[ast.stmt] = [ast.Expr(hook("forgive", node, ast.Constant(always)))]
        for part in (part for target in targets for part in ast.walk(target)):
            if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Store):
                name = part.id if isinstance(part, ast.Name) else part.attr
                rescue.append(ast.Assign([part], hook("make_up", node, ast.Constant(name))))
        accidents = ast.Attribute(ast.Name("__watch__", ast.Load()), "accidents", ast.Load())
        return ast.copy_location(
            ast.Try([node, *then], [ast.ExceptHandler(accidents, None, rescue)], [], []), node
        )


def supplied(names: list[str], where: ast.AST) -> list[ast.stmt]:
    """Statements that make up any of these variables that hold missing data."""
    values = {name: hook("present", where, ast.Constant(name), ast.Name(name, ast.Load())) for name in names}
    return [
        ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), where)
        for name, value in values.items()
    ]


def is_starred(node: ast.AST) -> bool:
    return isinstance(node, ast.Starred)


def hook(name: str, where: ast.AST, *arguments: Any) -> ast.Call:
    method = ast.Attribute(ast.Name("__watch__", ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(method, list(arguments), []), where)
