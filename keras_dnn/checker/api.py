"""`keras_dnn.check`: a file is checked in a child process, and live functions where they are."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_dnn.checker.design import Options, checked_options
from keras_dnn.checker.examination import Examination
from keras_dnn.checker.learner import Learner
from keras_dnn.checker.own_tape import with_tape
from keras_dnn.checker.statements import read_cells
from keras_dnn.checker.verdict import HINTS, CannotCheck, CheckResult, Crash, out_of_time, quietly
from keras_dnn.checker.vocabulary import USUAL_NAMES, role_of
from keras_dnn.errors import InputError, Option
from scratch_ref.checks import one_of

GRACE = 3.0  # seconds for the child to start, and to say at which line the time ran out


def check(
    *code: Any,
    activation: str | Sequence[str] | None = None,
    task: str | None = None,
    layer_sizes: Sequence[int] | None = None,
    timeout: float = 10.0,
    hint: str = "formula",
) -> CheckResult:
    """Run a hand-written NumPy network against the reference, and name its mistakes.

    The code is run with no sandbox, so check only code that you trust.

    Parameters
    ----------
    *code : path, namespace or functions
        The path of a .py or .ipynb file in any style; a module or a namespace such as `globals()`; or the
        functions themselves: `L_model_forward`, `compute_cost` and `L_model_backward`, or one `trace`.
    activation : str or sequence of str, optional
        The hidden layers' activation, or one for each layer. By default it is detected.
    task : {"binary", "multiclass", "regression"}, optional
        By default it is detected.
    layer_sizes : sequence of int, optional
        The widths of the network to test with, from input to output.
    timeout : float, default 10
        The time limit in seconds. It applies only to a file, which runs in a child process.
    hint : {"where", "cause", "formula"}, default "formula"
        How much to reveal about a mistake, from least to most.

    Returns
    -------
    CheckResult
        `passed` is the verdict, `findings` lists the mistakes, and `report()` describes them.

    Examples
    --------
    >>> import keras_dnn
    >>> from scratch_ref import plain
    >>> keras_dnn.check(plain.__file__).passed
    True
    """
    options = checked_options(activation, task, layer_sizes)
    one_of("hint", hint, HINTS)
    if len(code) == 1 and isinstance(code[0], str | os.PathLike):
        return check_in_child(Path(code[0]).expanduser().resolve(), options, timeout).hinted(hint)
    namespace = namespace_of(code)
    with quietly():
        try:
            result = Examination(Learner(namespace), options, lambda name: None).result()
        except CannotCheck as error:
            result = CheckResult(obstacle=str(error))
        return with_tape(result, namespace).hinted(hint)


def namespace_of(code: tuple[Any, ...]) -> dict[str, Any]:
    """Functions under other names are taken in the course's order, and one alone as `trace`."""
    if len(code) == 1 and isinstance(code[0], Mapping | ModuleType):
        return {str(name): value for name, value in getattr(code[0], "__dict__", code[0]).items()}
    if not 1 <= len(code) <= 3 or not all(map(callable, code)):
        raise InputError(
            "check takes a file's path, a namespace such as globals(), or one to three functions"
        )
    by_position = ["trace"] if len(code) == 1 else [*USUAL_NAMES.values()]
    names = [getattr(function, "__name__", "") for function in code]
    return {
        name if role_of(name) else usual: function
        for name, usual, function in zip(names, by_position, code, strict=False)
    }


def check_in_child(path: Path, options: Options, timeout: float) -> CheckResult:
    if not 0 < timeout <= 3600:
        raise InputError(Option("timeout"), f" must be above 0 and at most 3600 seconds; got {timeout!r}")
    read_cells(path)  # an unreadable file is the caller's error, and is raised here
    request = json.dumps(
        {"path": str(path), "options": astuple(options), "timeout": timeout, "parent": os.getpid()}
    )
    with tempfile.TemporaryDirectory(prefix="keras-dnn-check-", ignore_cleanup_errors=True) as folder:
        answer, log = Path(folder, "result.json"), Path(folder, "stderr.txt")
        try:
            with log.open("wb") as stderr:
                subprocess.run(
                    [sys.executable, "-P", "-m", "keras_dnn.checker.child", request],
                    cwd=folder,
                    env=os.environ
                    | {"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1"}
                    | dict.fromkeys(("TMPDIR", "TEMP", "MPLCONFIGDIR"), folder),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    timeout=timeout + GRACE,
                )
        except subprocess.TimeoutExpired:
            return out_of_time(timeout)
        if answer.exists():
            return CheckResult.unpacked(json.loads(answer.read_text()))
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return CheckResult(crash=Crash(f"the process ended without a result. {last_words}".strip()))
