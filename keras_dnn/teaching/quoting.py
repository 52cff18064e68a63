"""Quote the reference's source: record the lines that run, and pick those that assigned a tensor."""

import ast
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from textwrap import dedent
from types import FrameType
from typing import Any, NamedTuple

# For a function's name and the value of its loop variable l: the numbers of the lines that ran.
ExecutedLines = dict[tuple[str, int | None], set[int]]


class Quote(NamedTuple):
    """A piece of source code, and where it is."""

    place: str  # such as scratch_ref/propagation.py:30
    text: str


@contextmanager
def recording_lines() -> Iterator[ExecutedLines]:
    """Record which lines of `scratch_ref` run inside the block, as a debugger would."""
    executed: ExecutedLines = defaultdict(set)

    def record(frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_globals.get("__name__", "").startswith("scratch_ref"):
            return None
        executed[frame.f_code.co_qualname, frame.f_locals.get("l")].add(frame.f_lineno)
        return record

    with trace_function(record):
        yield executed


@contextmanager
def trace_function(function: Callable[[FrameType, str, Any], Any]) -> Iterator[None]:
    """Install a `sys.settrace` function for the block, and then restore any real debugger's."""
    previous = sys.gettrace()
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(previous)


def assignments(
    executed: ExecutedLines, function: Callable[..., Any], symbol: str, l: int | None = None
) -> list[Quote]:
    """Quote the statements of `function` that computed `symbol` while its loop was at layer l."""
    ran = executed.get((function.__qualname__, l), set())
    return [
        Quote(_place(function, statement.lineno), text)
        for statement, text in _assignment_statements(inspect.getfile(function))
        if statement.lineno in ran and symbol in _assigned_symbols(statement)
    ]


def definition(function: Callable[..., Any]) -> Quote:
    """Quote a function's whole source."""
    function = inspect.unwrap(getattr(function, "func", function))  # past `partial` and decorators
    lines, number = inspect.getsourcelines(function)
    return Quote(_place(function, number), dedent("".join(lines)).rstrip())


def _place(function: Callable[..., Any], line: int) -> str:
    return f"scratch_ref/{Path(inspect.getfile(function)).name}:{line}"


@cache
def _assignment_statements(file: str) -> list[tuple[ast.Assign | ast.AugAssign, str]]:
    """List a file's assignments in order, each with its source text."""
    source = Path(file).read_text(encoding="utf-8")
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign | ast.AugAssign)]
    found.sort(key=lambda node: node.lineno)
    return [(node, dedent(ast.get_source_segment(source, node, padded=True) or "")) for node in found]


def _assigned_symbols(statement: ast.Assign | ast.AugAssign) -> list[str]:
    """Return the symbols that a statement computes: `db` for `gradients[f"db{l}"] = …`, none for a copy."""
    if isinstance(statement, ast.AugAssign):
        targets: list[ast.expr] = [statement.target]
    elif any(isinstance(node, ast.BinOp | ast.Call) for node in ast.walk(statement.value)):
        targets = statement.targets
    else:
        return []
    # Of several results, the first names the statement: batch norm's begins with dgamma.
    first = [ast.unparse(target.elts[0] if isinstance(target, ast.Tuple) else target) for target in targets]
    return [re.sub(r"\w+\[f'(\w+)\{.*", r"\1", name) for name in first]
