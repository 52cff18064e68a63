"""Grade a student's copy of a course notebook, exercise by exercise, with our own checks."""

import ast
import dis
import io
import json
import linecache
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from keras_dnn.errors import InputError
from keras_dnn.teaching.course import NOTEBOOKS, Exercises, names_used
from keras_dnn.teaching.exercises import Mark
from keras_dnn.teaching.quoting import trace_function

# CPU seconds for one exercise. A right answer needs under one; a higher limit waits longer for endless loops.
SECONDS = 5
STATUS = {True: "passed", False: "failed", None: "blank"}
MAGIC = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)  # or a shell command
FILLS_IN = re.compile(r"(\w+)(?:\[|\.update\()")  # a statement that changes a dict, as in shapes["W1"] = …


class TooSlowError(BaseException):
    """The student's code has used up its time. Its own `except Exception` does not catch this."""


class CellStatement(NamedTuple):
    """A top-level statement of a notebook, with the global names that it sets and reads."""

    code: CodeType
    sets: set[str]
    reads: set[str]


def course_notebook(path: str | Path) -> str | None:
    """Tell which notebook of the course a file is, from the names in its code. Nothing is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    str or None
        The notebook's name in the course, or None for any other file.

    Examples
    --------
    >>> course_notebook("course/3-backpropagation.ipynb")
    '3-backpropagation'
    """
    code = "\n".join(code_cells(path).values())
    words = set(re.findall(r"\w+", code))
    shares = {
        notebook: sum(names_used(check)[0] in words for check in checks) / len(checks)
        for notebook, checks in NOTEBOOKS.items()
    }
    best = max(shares, key=shares.__getitem__)
    # Other notebooks have a `forward` and a `softmax` too, so without our import all the names are needed.
    needed = 0.5 if "keras_dnn.teaching" in code else 1
    return best if shares[best] >= needed else None


def grade_notebook(path: str | Path) -> list[dict[str, Any]]:
    """Run a student's answers in this process, and mark each exercise. This is no sandbox.

    Only the statements that the exercises need are run, from the top. So the student's copy of the checks
    plays no part, and nor do the experiments.

    Parameters
    ----------
    path : str or Path
        A copy of one of the course's notebooks.

    Returns
    -------
    list of dict
        For each exercise, its `number`, its `name`, its `status` ("passed", "failed" or "blank") and the
        `message` that the student would see.

    Examples
    --------
    >>> [row["status"] for row in grade_notebook("course/1-one-unit.ipynb")]
    ['blank', 'blank', 'blank', 'blank', 'blank']
    """
    notebook = course_notebook(path)
    if notebook is None:
        raise InputError(f"{Path(path).name} is not one of the course's notebooks.")
    exercises = [names_used(check) for check in NOTEBOOKS[notebook]]
    namespace: dict[str, Any] = {"__name__": "__main__"}
    statements, errors = read_statements(path)
    for statement in needed_statements(statements, {name for names in exercises for name in names}):
        if error := run_statement(statement, namespace):
            errors |= dict.fromkeys(statement.sets, error)

    rows = []
    for number, names in enumerate(exercises, start=1):
        try:
            with time_limit(namespace):
                mark = Exercises(namespace).check(names[0])
        except (TooSlowError, SystemExit) as stop:
            mark = Mark(False, f"Not yet: it does not return: {stop!r}")
        if mark.passed is None and (broken := [errors[name] for name in names if name in errors]):
            mark = Mark(False, f"Not yet: its cell does not run. {broken[0]}")
        rows.append(
            {"number": number, "name": names[0], "status": STATUS[mark.passed], "message": mark.comment}
        )
    return rows


def code_cells(path: str | Path) -> dict[str, str]:
    """Read a notebook's code cells, each under a name for tracebacks. Any other file has none."""
    try:
        cells = enumerate(json.loads(Path(path).read_bytes())["cells"], start=1)
        return {
            f"cell {number}": "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {}


def read_statements(path: str | Path) -> tuple[list[CellStatement], dict[str, str]]:
    """Compile a notebook's statements. Also return the syntax error of each name in a broken cell."""
    statements = []
    errors: dict[str, str] = {}
    for cell, source in code_cells(path).items():
        try:
            statements += [compile_statement(node, cell) for node in parse_cell(source, cell)]
        except (SyntaxError, ValueError, RecursionError) as error:
            defined = re.findall(r"^(?:\s*def )?(\w+) *[(=]", source, re.MULTILINE)
            errors |= dict.fromkeys(defined, f"{type(error).__name__}: {error}")
    return statements, errors


def parse_cell(source: str, cell: str) -> list[ast.stmt]:
    """Parse a cell without its magics, and keep its lines where tracebacks look for them."""
    try:
        tree = ast.parse(source, cell)
    except SyntaxError:  # strip magics only now: a valid expression may continue with `% 2` on a new line
        source = MAGIC.sub(r"\1pass", source)
        tree = ast.parse(source, cell)
    linecache.cache[cell] = (len(source), None, source.splitlines(keepends=True), cell)
    return tree.body


def compile_statement(node: ast.stmt, cell: str) -> CellStatement:
    """Compile one statement, and find the global names that it sets and reads."""
    code = compile(ast.Module([node], []), cell, "exec")
    sets = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    if filled := FILLS_IN.match(ast.unparse(node)):
        sets.add(filled[1])
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        sets.add("*")
    return CellStatement(code, sets, set(globals_read(code)))


def globals_read(code: CodeType) -> Iterator[str]:
    """Yield the global names that code reads, also inside the functions and classes that it defines."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from globals_read(step.argval)


def needed_statements(statements: list[CellStatement], names: set[str]) -> list[CellStatement]:
    """Select the statements that set these names, and those that set what they read in turn."""
    needed = [statement for statement in statements if statement.sets & (names | {"*"})]
    read = names.union(*(statement.reads for statement in needed))
    return needed if read == names else needed_statements(statements, read)


def run_statement(statement: CellStatement, namespace: dict[str, Any]) -> str | None:
    """Run a statement, and return its error if it has one."""
    functions = {name: namespace[name] for name in statement.sets if callable(namespace.get(name))}
    try:
        with time_limit(namespace):
            exec(statement.code, namespace)
    except (Exception, TooSlowError, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    # Restore a function that the student overwrote with its result, as in `cost = cost(A, Y)`.
    namespace |= {name: function for name, function in functions.items() if not callable(namespace.get(name))}
    return None


@contextmanager
def time_limit(namespace: dict[str, Any]) -> Iterator[None]:
    """Discard what the student's code prints, and stop it after SECONDS of CPU time."""
    used = 0.0
    last = time.process_time()

    def watch(frame: FrameType, *_: object) -> Any:
        nonlocal used, last
        if frame.f_globals is not namespace:
            return None
        frame.f_trace_opcodes = True  # `while True: pass` never reaches a new line
        now = time.process_time()
        used += min(now - last, 1)  # one slow call, such as importing TensorFlow, is no endless loop
        last = now
        if used > SECONDS:
            raise TooSlowError(f"stopped after {SECONDS} seconds")
        return watch

    with redirect_stdout(io.StringIO()), trace_function(watch):
        yield
