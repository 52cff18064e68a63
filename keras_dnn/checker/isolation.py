"""Run a function on a learner's file in a child process, on copies of its files and with a limit on CPU time.

The limit counts CPU time so that a busy machine changes no verdict. All this guards against accidents, and is
no sandbox.
"""

import _thread
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from keras_dnn.checker.crashes import crash_of
from keras_dnn.checker.verdict import Crash
from keras_dnn.checker.workspace import Workspace
from keras_dnn.errors import InputError

Result = TypeVar("Result")
GRACE = 3.0  # CPU seconds for the child to start, and to say at which line its time ran out
LONGEST_WAIT = 30.0  # seconds for which it may use no CPU at all, as when it waits for a lock
POLL = 0.2  # seconds between two looks at the time used


class ChildStopped(Exception):
    """The function did not return.

    Attributes
    ----------
    crash : Crash
        What happened, and at which of the learner's lines if that is known.
    is_out_of_time : bool
        Whether the time limit stopped it. If not, the learner's code ended the process.
    """

    def __init__(self, crash: Crash, is_out_of_time: bool) -> None:
        super().__init__(crash, is_out_of_time)
        self.crash = crash
        self.is_out_of_time = is_out_of_time


def run_isolated(function: Callable[[Path], Result], path: Path, timeout: float) -> Result:
    """Return `function(path)`, computed in a child process that cannot change the user's files.

    Parameters
    ----------
    function : callable
        An importable function, or a `functools.partial` of one, with a result that can be pickled. It runs
        in a copy of the file's folder, and may read any file.
    path : Path
        The learner's file.
    timeout : float
        The limit in seconds of CPU time. At the limit, KeyboardInterrupt is raised inside the function.

    Raises
    ------
    ChildStopped
        If the time ran out, or the process ended with no result.
    InputError, RuntimeError
        If the function raised an InputError, or any other error.
    """
    with tempfile.TemporaryDirectory(prefix="keras-dnn-check-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "request").write_bytes(pickle.dumps((function, path.resolve(), timeout, os.getpid())))
        environment = os.environ | {"MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        environment |= dict.fromkeys(("TMPDIR", "TEMP", "MPLCONFIGDIR", "KERAS_HOME"), name)
        with (folder / "errors").open("wb") as errors:
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
        try:
            has_ended = wait_for(child, timeout + GRACE)
        finally:
            child.kill()
            child.wait()
        if not has_ended:
            raise ChildStopped(Crash(out_of_time(timeout)), is_out_of_time=True)
        if not (folder / "answer").exists():
            last_line = (folder / "errors").read_text(errors="replace").strip().rpartition("\n")[2]
            raise ChildStopped(Crash(f"the process ended without a result. {last_line}".strip()), False)
        result, error = pickle.loads((folder / "answer").read_bytes())
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def out_of_time(seconds: float) -> str:
    """Say that the time limit was reached."""
    return f"still running at the time limit of {seconds:g} s"


def wait_for(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Wait for a process to end. Return False once it has used so much CPU time, or none for long."""
    used = 0.0
    last_progress = time.monotonic()
    while used < seconds and time.monotonic() - last_progress < LONGEST_WAIT:
        with suppress(subprocess.TimeoutExpired):
            child.wait(POLL)
            return True
        with suppress(psutil.Error):
            process = psutil.Process(child.pid)
            # On Windows, a virtual environment's python.exe only starts the real one.
            total = sum(sum(member.cpu_times()[:2]) for member in [process, *process.children()])
            if total > used + 0.1:  # more than the child's own watchdog uses
                used = total
                last_progress = time.monotonic()
    return False


def serve() -> None:
    """Carry out the request in the working folder, and write the answer there. The child runs this."""
    root = Path.cwd()
    function, path, timeout, parent = pickle.loads((root / "request").read_bytes())
    sys.argv = [str(path)]
    Workspace.current = Workspace(path, root)
    confine(Workspace.current, psutil.Process(parent), timeout)
    answer: tuple[Any, BaseException | None]
    try:
        answer = function(path), None
    except KeyboardInterrupt as error:
        crash = crash_of(error)
        answer = None, ChildStopped(Crash(out_of_time(timeout), crash.where, crash.code), is_out_of_time=True)
    except InputError as error:
        answer = None, InputError(str(error))
    except Exception:
        answer = None, RuntimeError(traceback.format_exc())
    (root / "answer").write_bytes(pickle.dumps(answer))
    os._exit(0)  # wait for no thread that the learner's code started


def confine(workspace: Workspace, parent: psutil.Process, timeout: float) -> None:
    """Keep this process inside the workspace, interrupt it at the time limit, and end it with its parent."""
    deadline = time.process_time() + timeout

    def watch() -> None:
        has_interrupted = False
        with suppress(psutil.NoSuchProcess):
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL)
                if time.process_time() > deadline and not has_interrupted:
                    has_interrupted = True
                    _thread.interrupt_main()
        shutil.rmtree(workspace.root, ignore_errors=True)  # a parent that was killed cannot
        os._exit(1)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if threading.get_ident() != watchdog.ident:
            workspace.audit(event, arguments)

    os.chdir(workspace.folder)
    watchdog = threading.Thread(target=watch, daemon=True)
    watchdog.start()
    sys.addaudithook(audit)
