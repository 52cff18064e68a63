"""Rewrite a learner's statement so that it reports what it does, and otherwise does the same.

The rewritten code finds `__recorder__`, `__program__` and `__loops__` among its builtins.
"""

import __future__

import ast
import copy
import itertools
from types import CodeType
from typing import Any

from keras_dnn.checker.running.recorder import Site
from keras_dnn.checker.running.source import DEFINITIONS, bound_names, last_name, walk_scope

OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.MatMult: "matmul",
    ast.Pow: "pow",
}
# What NumPy, pandas and Python have since removed. float32 goes too: finite differences need the digits.
MODULE_ATTRIBUTES = {
    "float": "float64",
    "float_": "float64",
    "float32": "float64",
    "asfarray": "float64",
    "int": "int64",
    "mat": "asmatrix",
    "row_stack": "vstack",
    "asscalar": "sum",
    "product": "prod",
    "NaN": "nan",
    "Inf": "inf",
    "Infinity": "inf",
    "clock": "perf_counter",
    "empty": "zeros",  # so that all runs are alike
    "empty_like": "zeros_like",
}
METHODS = {"iteritems": "items", "itervalues": "values", "iterkeys": "keys", "as_matrix": "to_numpy"}
LOOP_NUMBERS = itertools.count(1)


def instrumented(statement: ast.stmt, filename: str, sites: list[Site]) -> CodeType:
    """Compile a statement with all its hooks. The places of its arithmetic are added to `sites`."""
    module: ast.Module = ast.Module([copy.deepcopy(statement)], [])
    for rewriter in (ArithmeticRewriter(filename, sites), FailureRewriter(), LoopRewriter()):
        module = rewriter.visit(module)
    lazy_annotations = __future__.annotations.compiler_flag  # a type hint is no reason to import a library
    code: CodeType = compile(ast.fix_missing_locations(module), filename, "exec", lazy_annotations)
    return code


def template(text: str, where: ast.AST) -> Any:
    """Parse one statement, and give all of it the line of `where`."""
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, where)
    return statement


def hook(function: str, where: ast.AST, *arguments: ast.expr) -> ast.Call:
    """Build a call of a hook, such as `__recorder__.operator`."""
    return ast.copy_location(ast.Call(template(function, where).value, list(arguments), []), where)


def is_pick(operand: ast.expr, is_first: bool) -> bool:
    """Tell `A[y] - 1` and `1 - A[rows, y]` from the `1 - layers[-1]` of a sigmoid's derivative."""
    return isinstance(operand, ast.Subscript) and (is_first or isinstance(operand.slice, ast.Tuple))


class ArithmeticRewriter(ast.NodeTransformer):
    """Sends operators and calls through the recorder: `a + b` becomes `__recorder__.operator(7, a, b)`."""

    def __init__(self, filename: str, sites: list[Site]) -> None:
        self.filename = filename
        self.sites = sites
        self.variable = ""  # what the current statement assigns to

    def add_site(self, node: ast.expr | ast.stmt, function: str, *operands: ast.expr) -> ast.Constant:
        """Register a place, and return its number."""
        has_literal = any(isinstance(operand, ast.Constant) for operand in operands)
        is_indexed = any(map(is_pick, operands, (True, False)))
        self.sites.append(Site(self.filename, node.lineno, function, self.variable, has_literal, is_indexed))
        return ast.Constant(len(self.sites) - 1)

    def operation(self, node: ast.expr | ast.stmt, function: str, *operands: ast.expr) -> ast.Call:
        site = self.add_site(node, function, *operands)
        return hook("__recorder__.operator", node, site, *map(self.visit, operands))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if type(node.op) not in OPERATORS:
            return self.generic_visit(node)
        return self.operation(node, OPERATORS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.USub) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return self.operation(node, "neg", node.operand)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        site = self.add_site(node, last_name(node.func), *node.args)
        self.generic_visit(node)
        node.func = hook("__program__.callee", node, site, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        renamed = MODULE_ATTRIBUTES if last_name(node.value) in ("np", "numpy", "time") else METHODS
        node.attr = renamed.get(node.attr, node.attr)
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("float64") if node.value == "float32" else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.variable = ast.unparse(node.targets[0])
        self.generic_visit(node)
        self.variable = ""
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None or node.simple:  # a dataclass needs the annotations of its fields
            return self.generic_visit(node)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if type(node.op) not in OPERATORS:
            return self.generic_visit(node)
        self.variable = ast.unparse(node.target)
        current = copy.deepcopy(node.target)
        current.ctx = ast.Load()
        value = self.operation(node, "i" + OPERATORS[type(node.op)], current, node.value)
        self.variable = ""
        return ast.copy_location(ast.Assign([node.target], value), node)


class FailureRewriter(ast.NodeTransformer):
    """Lets the code go on after a statement fails, with substitutes for what it would have set."""

    def guarded(self, node: ast.stmt, targets: list[str], tolerated: str = "()") -> Any:
        """Put a statement into a `try`. A target gets a substitute if it fails or comes out missing.

        `tolerated` names the errors that are forgiven even inside a loop.
        """
        guard = template(f"try: pass\nexcept __program__.ACCIDENTS: __program__.forgive({tolerated})", node)
        guard.body = [node]
        for target in targets:
            guard.handlers[0].body.append(template(f"{target} = __program__.substitute({target!r})", node))
            guard.orelse.append(completion(target, node))
        return ast.copy_location(guard, node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        parts = [part for target in node.targets for part in ast.walk(target)]
        variables = [part for part in parts if isinstance(part, ast.Name | ast.Attribute)]
        unpacks = isinstance(node.targets[0], ast.Tuple)  # as in `figure, axes = plt.subplots()`
        targets = [ast.unparse(part) for part in variables if isinstance(part.ctx, ast.Store)]
        return self.guarded(node, targets, "__program__.MissingData" if unpacks else "()")

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Constant):
            return node
        prints = "print" in map(last_name, ast.walk(node))
        return self.guarded(node, [], "__program__.PRINT_ERRORS" if prints else "()")

    def visit_For(self, node: ast.For | ast.While | ast.If) -> Any:
        self.generic_visit(node)
        return self.guarded(node, [])

    visit_While = visit_If = visit_For

    def visit_With(self, node: ast.With) -> Any:
        targets = sorted(set(bound_names(node)))
        self.generic_visit(node)
        guard = self.guarded(node, targets)
        guard.orelse = []  # a branch may have left some of them unset
        return guard

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.module == "__future__":
            return template("pass", node)
        return self.guarded(node, sorted(set(bound_names(node)) - {"*"}))

    def visit_Try(self, node: ast.Try) -> Any:
        """Leave the errors to the learner's own handler, and let imports fail so that their fallbacks run."""
        imports = [statement for statement in node.body if isinstance(statement, ast.Import)]
        if imports and node.handlers:
            node.body.insert(0, template(f"__program__.require({imports[0].names[0].name!r})", node))
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        node.test = ast.BoolOp(ast.Or(), [template("__program__.skips_asserts", node).value, node.test])
        return self.guarded(node, [])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        """Make a function that has a loop, and so may train, replace missing arguments by made-up data."""
        self.generic_visit(node)
        if any(isinstance(part, ast.For | ast.While) for part in ast.walk(node)):
            node.body[:0] = [completion(argument.arg, node, is_argument=True) for argument in node.args.args]
        return node


def completion(variable: str, where: ast.AST, is_argument: bool = False) -> Any:
    """Build the statement that gives a variable a substitute if it holds missing data."""
    substitute = f"__program__.substitute({variable!r}, {is_argument})"
    return template(f"if __program__.is_missing({variable}): {variable} = {substitute}", where)


class LoopRewriter(ast.NodeTransformer):
    """Hands each turn of a loop to `__loops__`, as a function that can run the turn again.

    for x in data:          with __loops__.loop(7):
        W = W - x     →         for x in data:
                                    def __turn__():
                                        nonlocal W
                                        for __once__ in [0]:  # so that `break` still works
                                            W = W - x
                                    if __loops__.should_stop(__turn__): break
                                    W = W - x
                                    __loops__.end_turn()
    """

    def __init__(self) -> None:
        self.scope: ast.AST | None = None  # the function or class round the current node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Any:
        outer = self.scope
        self.scope = node
        self.generic_visit(node)
        self.scope = outer
        return node

    visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, node: ast.For | ast.While) -> Any:
        suspends = any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Await) for part in walk_scope(node))
        if suspends or isinstance(self.scope, ast.ClassDef) or "*" in bound_names(node):
            return node
        turn = self.as_function(node)
        self.generic_visit(node)
        node.body[:0] = [turn, template("if __loops__.should_stop(__turn__): break", node)]
        node.body.append(template("__loops__.end_turn()", node))
        block = template(f"with __loops__.loop({next(LOOP_NUMBERS)}): pass", node)
        block.body = [node]
        return ast.copy_location(block, node)

    visit_While = visit_For

    def as_function(self, loop: ast.For | ast.While) -> Any:
        """Build a function that runs the loop's body once, on the variables of the scope round it."""
        function = template("def __turn__():\n for __once__ in [0]: pass", loop)
        function.body[0].body = [WithoutAnnotations().visit(copy.deepcopy(line)) for line in loop.body]
        declarations = [node for node in ast.walk(self.scope or loop) if isinstance(node, ast.Global)]
        global_names = {name for declaration in declarations for name in declaration.names}
        for name in global_names.union(*map(bound_names, loop.body)):
            is_local = isinstance(self.scope, DEFINITIONS) and name not in global_names
            function.body.insert(0, template(f"{'nonlocal' if is_local else 'global'} {name}", loop))
        return function


class WithoutAnnotations(ast.NodeTransformer):
    """Drops the annotations of variables, which Python forbids on `nonlocal` ones."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)
