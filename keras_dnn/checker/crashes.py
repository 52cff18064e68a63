"""Point to a learner's line, and turn an error in their code into a `Crash`."""

import contextlib
import linecache
import os
import random
import re
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import scratch_ref
from keras_dnn.checker.verdict import CodeLine, Crash

# The errors caught from learners' code, which may call sys.exit(). Only KeyboardInterrupt, which is also the
# time limit, passes through.
ACCIDENTS = (Exception, SystemExit)
LIBRARY_PATHS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent),
    str(Path(scratch_ref.__file__).parent),
    "<frozen",
)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence a block that prints or divides by zero, and put the random generators back afterwards."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def place_at(filename: str, line: int, variable: str = "") -> CodeLine:
    """Describe a line of a file."""
    return CodeLine(
        f"{Path(filename).name}, line {line}", linecache.getline(filename, line).strip(), variable
    )


def place_of(function: Callable[..., Any], variable: str = "") -> CodeLine:
    """Describe the line on which a function begins."""
    return place_at(function.__code__.co_filename, function.__code__.co_firstlineno, variable)


def crash_of(error: BaseException, network: str = "") -> Crash:
    """Describe an error, at the last of the learner's own lines that led to it."""
    if isinstance(error, SyntaxError):
        where = place_at(error.filename or "", error.lineno or 0).where
        return Crash(f"{type(error).__name__}: {error.msg}", where, (error.text or "").strip())
    message = f"{type(error).__name__}: {error}".strip(": ")
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if not frame.f_code.co_filename.startswith(LIBRARY_PATHS)]
    if not own:
        return Crash(message, network=network)
    frame, line = own[-1]
    where, code, _ = place_at(frame.f_code.co_filename, line)
    return Crash(message, f"{where}, in {frame.f_code.co_name}", code, shapes_in(frame, code), network)


def shapes_in(frame: FrameType, code: str) -> dict[str, str]:
    """Return the shapes of the arrays that a line names or, if it names only one, of those in scope."""
    arrays = {name: value for name, value in frame.f_locals.items() if isinstance(value, np.ndarray)}
    named = [name for name in re.findall(r"\w+", code) if name in arrays]
    return {name: str(arrays[name].shape) for name in (named if len(named) > 1 else list(arrays)[:12])}
