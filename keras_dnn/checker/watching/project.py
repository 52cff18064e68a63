"""What can be known of a file and the modules beside it without running them: above all, what trains."""

import ast
import builtins
import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from keras_dnn.checker.statements import (
    DEFINITIONS,
    IMPORTS,
    SourceFile,
    Statement,
    main_block,
    name_bound_by,
    root_of,
)
from keras_dnn.checker.verdict import place
from keras_dnn.checker.watching.made_up import BATCHES, helper, role
from keras_dnn.checker.watching.recorder import PARAMETER_NAME, PRODUCTS


class Entry(NamedTuple):
    statements: list[Statement]  # the last one trains
    free: set[str]  # names that nothing sets, and that are made up
    layouts: list[str]  # those in which made-up data is tried
    calls: str = ""  # what a driver calls; nothing if the file trains by itself
    updates: bool = True  # whether the update is the learner's


class Project:
    """A file and the modules beside it, as far as they can be known without running them."""

    def __init__(self, path: Path) -> None:
        self.source = cache(SourceFile)
        self.main = self.source(path)
        self.statements = [inner for s in self.main.statements for inner in main_block(s) or [s]]
        self.definitions: dict[str, list[ast.AST]] = {}  # functions, methods and classes, by their bare names
        self.mentioned: set[str] = set()
        self.names_updates = (
            False  # whether some update is known for one by its names, so that no other counts
        )
        self.index(path, set())
        self.trains, self.library = cache(self._trains), cache(self._library)

    def index(self, path: Path, done: set[Path]) -> None:
        done.add(path)
        for statement in self.source(path).statements:
            self.mentioned |= statement.mentions
            for node in ast.walk(statement.node):
                self.names_updates |= is_named_update(node)
                if isinstance(node, DEFINITIONS):
                    self.definitions.setdefault(node.name, []).append(node)
                for module in modules_named(node, [path.parent, self.main.path.parent]):
                    if module not in done:
                        try:
                            self.index(module, done)
                        except SyntaxError:  # importing it will fail, and say so
                            continue

    def reached(self, start: ast.AST) -> Iterator[ast.AST]:
        """Every node of the code that this might run. Any function of a name that it uses counts."""
        waiting, names = [start], set()
        while waiting:
            for node in ast.walk(waiting.pop()):
                yield node
                name = name_in(node)
                if name in self.definitions and name not in names:
                    names.add(name)
                    for found in self.definitions[name]:
                        is_class = isinstance(found, ast.ClassDef)
                        waiting += [m for m in methods(found) if m.name[:2] == "__"] if is_class else [found]

    def _trains(self, start: ast.AST) -> bool:
        """Whether it both computes a layer and updates something. Only running it can tell for sure."""
        nodes = list(self.reached(start))
        return any(map(is_of_a_layer, nodes)) and any(
            map(is_named_update if self.names_updates else updates, nodes)
        )

    def is_training(self, statement: Statement) -> bool:
        is_loop = (isinstance(node, ast.For | ast.While) for node in self.reached(statement.node))
        return not statement.is_definition and self.trains(statement.node) and any(is_loop)

    def _library(self, path: Path) -> list[Statement]:
        """What to run of a module that is imported."""
        statements = self.source(path).statements
        return self.behind([s for s in statements if not main_block(s)], self.mentioned)

    def behind(self, statements: list[Statement], names: set[str]) -> list[Statement]:
        """The statements, short of training, that set those names or anything that they depend on."""
        candidates, names = [s for s in statements if not self.is_training(s)], names | {"*"}
        chosen: set[Statement] = set()
        while more := {s for s in candidates if s not in chosen and self.touches(s) & names}:
            chosen |= more
            names = names.union(*(s.reads for s in more))
        return [s for s in candidates if s in chosen]

    def touches(self, statement: Statement) -> set[str]:
        """Beyond what it binds, a call may change its object, an argument or a global."""
        if statement.is_definition:
            return statement.binds
        calls = [
            n.value
            for n in ast.walk(statement.node)
            if isinstance(n, ast.Expr) and isinstance(n.value, ast.Call)
        ]
        owners = {root_of(call.func) or "" for call in calls if isinstance(call.func, ast.Attribute)}
        owners |= {name_in(argument) for call in calls if self.fills_in(call) for argument in call.args}
        filled = (node for call in calls if self.fills_in(call) for node in self.reached(call))
        owners |= {name_bound_by(node) or "" for node in filled if isinstance(node, ast.Subscript | ast.Expr)}
        declared = [node.names for node in self.reached(statement.node) if isinstance(node, ast.Global)]
        return statement.binds.union(owners, *declared)

    def fills_in(self, call: ast.Call) -> bool:
        """As `initialise(net)` does, and a plot does not."""
        nodes = list(self.reached(call))
        stores = (
            isinstance(n, ast.Attribute | ast.Subscript) and isinstance(n.ctx, ast.Store) for n in nodes
        )
        return any(stores) and "plt" not in map(name_in, nodes)

    def entries(self) -> Iterator[Entry]:
        """The file's own training runs, last first: in a notebook the last one counts."""
        for index, statement in reversed(list(enumerate(self.statements))):
            if self.is_training(statement):
                yield self.entry(self.statements[:index], [statement], BATCHES)

    def other_trainings(self, entry: Entry) -> Iterator[str]:
        """Earlier runs of the file that update by other lines than this entry does."""
        covered = set(self.reached(entry.statements[-1].node))
        for statement in takewhile(
            lambda s: s is not entry.statements[-1], [] if entry.calls else self.statements
        ):
            updating = set(filter(is_named_update, self.reached(statement.node))) - covered
            if updating and self.is_training(statement):
                covered |= updating
                yield f"an earlier training ({place(statement.filename, statement.node.lineno)})"

    def stranded_update(self) -> Statement | None:
        """An update just after a loop that only repeats the forward pass: its indentation was lost."""
        reads: set[str] = set()
        for statement in self.statements:
            node = statement.node
            if isinstance(node, ast.For) and any(map(is_product, ast.walk(node))):
                counts = name_in(getattr(node.iter, "func", node)) == "range"
                is_idle = counts and [*map(name_in, ast.walk(node))].count(name_in(node.target)) == 1
                reads = statement.reads - statement.binds if is_idle and not self.trains(node) else set()
            elif is_named_update(node) and statement.binds & reads:
                return statement
        return None

    def entry(self, earlier: list[Statement], last: list[Statement], layouts: list[str]) -> Entry:
        statements = self.behind(earlier, set().union(*(s.reads for s in last))) + last
        free = (
            set()
            .union(*(s.reads for s in statements))
            .difference(vars(builtins), ["__watch__"], *(self.touches(s) for s in statements))
        )
        return Entry(statements, {name for name in free if role(name) or helper(name)}, layouts)


def methods(node: ast.AST) -> list[ast.FunctionDef]:
    return [part for part in getattr(node, "body", []) if isinstance(part, ast.FunctionDef)]


def is_product(node: ast.AST) -> bool:
    return isinstance(node, ast.MatMult) or name_in(node) in PRODUCTS | {"outer"}


def is_of_a_layer(node: ast.AST) -> bool:
    return is_product(node) or name_in(node) in ("exp", "tanh", "sigmoid")


def updates(node: ast.AST) -> bool:
    """As in `W -= …`, or `W = W - …` with anything round the difference."""
    if isinstance(node, ast.AugAssign):
        return isinstance(node.op, ast.Add | ast.Sub)
    if not isinstance(node, ast.Assign):
        return False
    target, value = ast.unparse(node.targets[0]), ast.unparse(node.value)
    return bool(re.search(r"[-+]|subtract|add", value) and re.search(rf"{re.escape(target)}(?!\w)", value))


def is_named_update(node: ast.AST) -> bool:
    """As opposed to `total += loss`, it changes what is called a weight, or goes by what is called a rate."""
    match node:
        case ast.AugAssign(target, _, value) | ast.Assign([target, *_], value) if updates(node):
            return bool(PARAMETER_NAME.search(ast.unparse(target))) or has_rate(value)
        case ast.BinOp(_, ast.Sub() | ast.Add(), ast.BinOp(_, ast.Mult()) as step):
            return has_rate(step)
    return False


def has_rate(node: ast.AST) -> bool:
    return any(role(name_in(part)) == "rate" for part in ast.walk(node))


def name_in(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))


def modules_named(node: ast.AST, folders: list[Path]) -> list[Path]:
    """The files in these folders that an import may mean."""
    if not isinstance(node, IMPORTS):
        return []
    package = getattr(node, "module", None) or ""
    names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
    paths = [folder.joinpath(*f"{name}".split(".")) for folder in folders for name in names if name]
    files = [file for path in paths for file in (path.with_name(f"{path.name}.py"), path / "__init__.py")]
    return [file for file in files if file.is_file()]
