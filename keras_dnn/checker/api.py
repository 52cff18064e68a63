"""`keras_dnn.check`: the way in for a file, a folder of submissions, or live functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_dnn.checker.design import Options, checked_options
from keras_dnn.checker.examination import examine_file, examine_functions
from keras_dnn.checker.exercises import EXTRA_SECONDS, course_notebook, examine_notebook
from keras_dnn.checker.grading import Grade, grade_folder
from keras_dnn.checker.isolation import ChildStopped, run_isolated
from keras_dnn.checker.running.source import read_cells
from keras_dnn.checker.steps.interface import by_name
from keras_dnn.checker.verdict import HINTS, CheckResult
from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.files import resolve_path
from scratch_ref.checks import one_of

COURSE_NAMES = {"forward": "L_model_forward", "cost": "compute_cost", "backward": "L_model_backward"}


def check(
    *code: Any,
    activation: str | Sequence[str] | None = None,
    task: str | None = None,
    layer_sizes: Sequence[int] | None = None,
    timeout: float = 10.0,
    hint: str = "formula",
    on_progress: Callable[[float], None] | None = None,
) -> Any:
    """Run a hand-written NumPy network against the reference, and name its mistakes.

    The code is run with no sandbox, so check only code that you trust.

    Parameters
    ----------
    *code : path, namespace or functions
        The path of a .py or .ipynb file in any style, or of a folder of submissions; a module or a namespace
        such as `globals()`; or the functions themselves: `L_model_forward`, `compute_cost` and
        `L_model_backward`, or one `trace`.
    activation : str or sequence of str, optional
        The hidden layers' activation, or one for each layer. By default it is detected.
    task : {"binary", "multiclass", "regression"}, optional
        By default it is detected.
    layer_sizes : sequence of int, optional
        The widths of the network to test with, from input to output.
    timeout : float, default 10
        The limit in seconds of CPU time. It applies to each file, which runs in a child process.
    hint : {"where", "cause", "formula"}, default "formula"
        How much to reveal about a mistake, from least to most.
    on_progress : callable, optional
        For a folder, it is called with the share of the submissions that are done.

    Returns
    -------
    CheckResult
        `passed` is the verdict, `findings` lists the mistakes, and `report()` describes them.
        For one of the course's notebooks, `exercises` has the mark of each.
    Grades
        For a folder: one row for each submission. `save(path)` writes them as CSV.

    Examples
    --------
    >>> import keras_dnn
    >>> from scratch_ref import plain
    >>> keras_dnn.check(plain.__file__).passed
    True
    """
    options = checked_options(activation, task, layer_sizes)
    one_of("hint", hint, HINTS)
    if not 0 < timeout <= 3600:
        raise InputError(Option("timeout"), f" must be above 0 and at most 3600 seconds; got {timeout!r}")
    if len(code) != 1 or not isinstance(code[0], str | os.PathLike):
        return examine_functions(namespace_of(code), options).hinted(hint)
    path = resolve_path(code[0])
    if path.is_dir():
        return grade_folder(
            path, partial(grade_file, options=options, timeout=timeout, hint=hint), on_progress
        )
    return check_file(path, options, timeout).hinted(hint)


def namespace_of(code: tuple[Any, ...]) -> dict[str, Any]:
    """Turn a module, a mapping or some functions into a namespace.

    Functions with unknown names are taken in the course's order. A single one is taken for `trace`.
    """
    match code:
        case [ModuleType() as module]:
            return dict(vars(module))
        case [Mapping() as mapping]:
            return {str(name): value for name, value in mapping.items()}
    if not 1 <= len(code) <= 3 or not all(map(callable, code)):
        raise InputError("check takes a path, a namespace such as globals(), or one to three functions")
    namespace: dict[str, Any] = {}
    for function, usual in zip(code, COURSE_NAMES.values() if code[1:] else ["trace"], strict=False):
        own = {getattr(function, "__name__", ""): function}
        namespace |= own if any(by_name(own, role) for role in COURSE_NAMES) else {usual: function}
    return namespace


def check_file(path: Path, options: Options, timeout: float) -> CheckResult:
    """Check one file in a child process."""
    read_cells(path)  # an unreadable file is the caller's error, and is raised here
    try:
        if notebook := course_notebook(path):
            return run_isolated(partial(examine_notebook, notebook=notebook), path, timeout + EXTRA_SECONDS)
        return run_isolated(partial(examine_file, options=options), path, timeout)
    except ChildStopped as stop:
        if not stop.is_out_of_time:
            return CheckResult(crash=stop.crash)
        return CheckResult(
            obstacle=Notice(f"The check was {stop.crash.error}. Raise ", Option("timeout"), ".")
        )


def grade_file(path: Path, options: Options, timeout: float, hint: str) -> Grade:
    """Check one file, and sum up the result for a row of the spreadsheet."""
    return Grade.of(check_file(path, options, timeout).hinted(hint))
