"""Read a script or notebook as statements, and decide without running them which ones a check needs."""

import __future__

import ast
import copy
import json
import linecache
import re
import symtable
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from keras_dnn.checker.vocabulary import INITIALIZER, PENALTY_HOMES, TAPE_OPERATIONS, role_of
from keras_dnn.errors import InputError

MAX_BYTES = 100_000_000  # a notebook holds its plots
# A magic, a shell command or a request for help.
NOT_PYTHON = re.compile(r"\s*(([\w, ]+=\s*)?[%!]|\?|[\w.]+\?+\s*$|(pip|conda|cd|ls)\s)")
OLD_PRINT = re.compile(r"\bprint(?=\s+[^\s(=]|[\"'])\s*(>>)?")
# Python 2's syntax, and what will do in its place.
OLD_FORMS = {
    OLD_PRINT: "() and ",
    re.compile(r"(\bexcept\s+(?:[\w.]+|\(.*\)))\s*,(?=\s*\w+\s*:)"): r"\1 as ",
    re.compile(r"(\braise\s+[\w.]+)\s*,"): r"\1;",
    re.compile(r"\blambda\s*\([\w, ]+\)\s*:"): "lambda _:",  # its names are unset, should it be called
    re.compile(r"`([^`]+)`"): r"repr(\1)",
    re.compile(r"<>"): "!=",
}
RUN = re.compile(r"""\s*%run\s+(?:-\w+\s+)*(?:"([^"]+)"|'([^']+)'|(\S+))""")
PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun", "%%writefile")


class Cell(NamedTuple):
    name: str  # what tracebacks give as the file's name
    text: str


def read_cells(path: Path) -> list[Cell]:
    if path.suffix.lower() not in (".py", ".ipynb"):
        raise InputError(f"check takes a .py or an .ipynb file; got {path.name}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"check takes files of up to {MAX_BYTES:,} bytes; {path.name} is larger")
    try:
        if path.suffix.lower() == ".py":
            return [Cell(str(path), decode_source(path.read_bytes()))]
        cells = enumerate(json.loads(path.read_bytes())["cells"], start=1)
        return [
            Cell(f"{path}, cell {number}", textwrap.dedent("".join(cell["source"])))
            for number, cell in cells
            if cell["cell_type"] == "code"
        ]
    except (ValueError, SyntaxError, KeyError, TypeError) as error:
        raise InputError(
            f"{path.name} cannot be read ({type(error).__name__}: {error}). "
            "Save it again as UTF-8 Python, or as a Jupyter notebook."
        ) from error


def parse(cell: Cell) -> tuple[list[ast.stmt], bool]:
    """Return the cell's statements, with `pass` for each magic, and whether it is written in Python 2.

    Only a line that the parser rejects is taken for a magic: a formula may well continue with `% 2`.
    """
    lines, is_old = cell.text.split("\n"), False
    linecache.cache[cell.name] = (len(cell.text), None, [f"{line}\n" for line in lines], cell.name)
    opening = cell.text.lstrip()
    if opening.startswith("%%") and not opening.startswith(PYTHON_CELL_MAGICS):
        return [], False
    if OLD_PRINT.search(cell.text) or "xrange" in cell.text:
        lines = [line.expandtabs() for line in lines]  # as Python 2 did
    while True:
        try:
            return ast.parse("\n".join(lines), cell.name).body, is_old
        except SyntaxError as error:
            line = lines[error.lineno - 1] if error.lineno and error.lineno <= len(lines) else ""
            if isinstance(error, TabError):
                lines, is_old = [line.expandtabs() for line in lines], True
            elif error.lineno and NOT_PYTHON.match(line):
                lines[error.lineno - 1] = line[: len(line) - len(line.lstrip())] + "pass"
            elif error.lineno and (form := next((form for form in OLD_FORMS if form.search(line)), None)):
                lines[error.lineno - 1], is_old = form.sub(OLD_FORMS[form], line), True
            else:
                error.text = line
                raise


DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
CONTAINER_METHODS = {"update", "append", "extend", "setdefault", "insert", "add", "register"}
DATA_CALLS = re.compile(
    r"input|open|File|sleep|parse_args|fit|train\w*|(load|read|fetch)\w*|genfromtxt"
    r"|rand|randn|randint|random|normal|standard_normal|uniform"
)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    filename: str

    @cached_property
    def binds(self) -> set[str]:
        """The global names that it sets, or whose value it changes."""
        return {name for node in top_level(self.node) if (name := name_bound_by(node))}

    @cached_property
    def reads(self) -> set[str]:
        """The global names that it reads, at once or when the functions it defines are called."""
        try:
            return set(globals_read(symtable.symtable(ast.unparse(self.node), self.filename, "exec")))
        except SyntaxError:  # such as a `return` outside a function, which compiling will report
            return set()

    @cached_property
    def mentions(self) -> set[str]:
        """Those names, and the ones it may want from another module."""
        nodes = list(ast.walk(self.node))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        return self.reads | attributes | {node.name for node in nodes if isinstance(node, ast.alias)}

    @cached_property
    def calls(self) -> set[str]:
        """What it calls as it runs."""
        callees = [node.func for node in top_level(self.node) if isinstance(node, ast.Call)]
        return {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees}

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITIONS + IMPORTS)


def compiled(node: ast.stmt, filename: str, asserts: bool = True) -> CodeType:
    flags = __future__.annotations.compiler_flag  # a type hint is no reason to import a library
    code: CodeType = compile(ast.Module([node], []), filename, "exec", flags, optimize=int(not asserts))
    return code


def top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a statement, but not into the functions and classes that it defines."""
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from top_level(child)


def name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return root_of(node)
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in CONTAINER_METHODS:
            return root_of(owner)
    return None


def root_of(node: ast.AST) -> str | None:
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (name.get_name() for name in scope.get_symbols() if name.is_global() and name.is_referenced())
    for child in scope.get_children():
        yield from globals_read(child)


def statements_of(nodes: Iterable[ast.stmt], filename: str) -> Iterator[Statement]:
    """One statement per imported name, so that a missing one takes no other with it."""
    for node in nodes:
        if isinstance(node, IMPORTS):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield Statement(single, filename)
        else:
            yield Statement(node, filename)


class SourceFile:
    """A file's top-level statements, with those of any file that it runs with `%run`."""

    def __init__(self, path: Path, running: tuple[Path, ...] = ()) -> None:
        self.path, self.is_old = path, False
        self.statements: list[Statement] = []
        self.unparsed: list[tuple[SyntaxError, set[str]]] = []  # with the functions that each alone defines
        for cell in read_cells(path):
            try:
                nodes, is_old = parse(cell)
            except SyntaxError as error:
                if cell.name == str(path):
                    raise
                self.unparsed.append((error, set(re.findall(r"\b(?:def|class)\s+(\w+)", cell.text))))
                continue
            self.is_old |= is_old or "xrange" in cell.text
            for statement in statements_of(nodes, cell.name):
                self.add(statement, (*running, path))

    def add(self, statement: Statement, running: tuple[Path, ...]) -> None:
        added = [statement]
        line = linecache.getline(statement.filename, statement.node.lineno)
        if line.startswith("%pylab"):
            statement.node = star_import("numpy", statement.node)
        elif magic := RUN.match(line):
            path = (self.path.parent / next(filter(None, magic.groups()))).resolve()
            path = path if path.suffix else path.with_suffix(".py")
            if not path.is_file():  # then it fails as a missing module does
                statement.node = star_import(path.stem, statement.node)
            elif path not in running:
                added = SourceFile(path, running).statements
        self.statements += added
        for _, names in self.unparsed:
            names.difference_update(*(s.binds for s in added))


def star_import(module: str, where: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(ast.ImportFrom(module, [ast.alias("*")], 0), where))


def main_block(statement: Statement) -> list[Statement]:
    """The statements under `if __name__ == "__main__"`, if that is what this is."""
    node = statement.node
    is_guard = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
    return list(statements_of(getattr(node, "body", []), statement.filename)) if is_guard else []


def open_main_guards(statements: list[Statement]) -> list[Statement]:
    """Under `if __name__ == "__main__"`, only names that are set nowhere else are of interest."""
    outside = set().union(*(s.binds for s in statements if not main_block(s)))
    opened = []
    for statement in statements:
        inner = main_block(statement)
        opened += [s for s in inner if not s.binds & outside] if inner else [statement]
    return opened


def working(statements: list[Statement]) -> set[Statement]:
    """The statements that train, load data or wait, as opposed to setting a constant."""
    functions = [s for s in statements if isinstance(s.node, ast.FunctionDef)]
    busy: set[str] = set()

    def is_busy(name: str) -> bool:
        return name in busy or bool(role_of(name) or DATA_CALLS.fullmatch(name))

    while more := {name for s in functions if any(map(is_busy, s.mentions)) for name in s.binds} - busy:
        busy |= more

    def works(s: Statement) -> bool:
        counts_examples = "m" in s.binds and s.mentions & {"shape", "size", "len"}
        return isinstance(s.node, ast.While) or bool(counts_examples) or any(map(is_busy, s.calls))

    return {s for s in statements if not s.is_definition and works(s)}


def needed(statements: list[Statement], names: set[str]) -> list[Statement]:
    """The statements behind the checked functions and behind `names`, in the file's order."""
    names, work = names | {"*"}, working(statements)
    candidates = [s for s in statements if s not in work]
    own = set().union(*(s.binds for s in statements if isinstance(s.node, DEFINITIONS)))
    chosen = {s for s in candidates if is_root(s, own)}
    if any(is_of_a_tape(s.node) for s in candidates):  # its parts have no fixed names
        chosen |= {s for s in candidates if isinstance(s.node, DEFINITIONS)}
    while True:
        names = names.union(*(s.reads for s in chosen))
        if names & {"globals", "eval"}:  # a function may be looked up by its name
            names = names.union(*(s.binds for s in candidates if isinstance(s.node, ast.FunctionDef)))
        more = {s for s in candidates if s.binds & names} - chosen
        if not more:
            return [s for s in candidates if s in chosen]
        chosen |= more


def is_of_a_tape(node: ast.stmt) -> bool:
    parts = node.body if isinstance(node, ast.ClassDef) else [node]
    names = {getattr(part, "name", "") for part in parts}
    return bool(names & TAPE_OPERATIONS) and not (parts[1:] and names & TAPE_OPERATIONS == {"add"})  # net.add


def is_root(statement: Statement, own: set[str]) -> bool:
    node = statement.node
    if isinstance(node, ast.ClassDef) and any(role_of(getattr(part, "name", "")) for part in node.body):
        return True
    if any(root_of(decorator) in own for decorator in getattr(node, "decorator_list", [])):
        return True  # the decorator may enter it in a table
    if isinstance(node, ast.FunctionDef) and (
        PENALTY_HOMES.search(node.name) or INITIALIZER.match(node.name)
    ):
        return True
    return any(map(role_of, statement.binds))
