"""The child process: load a file, examine it, and leave the result in the working folder."""

import _thread
import json
import os
import re
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from keras_dnn.checker.design import Options
from keras_dnn.checker.examination import Examination
from keras_dnn.checker.importer import File, Program
from keras_dnn.checker.learner import NO_INTERFACE, Learner
from keras_dnn.checker.own_tape import with_tape
from keras_dnn.checker.verdict import CannotCheck, CheckResult, Crash, crash_of, out_of_time, quietly
from keras_dnn.checker.watching.attempts import Attempts
from keras_dnn.checker.workspace import Workspace
from keras_dnn.errors import InputError

# An assert that names a size, such as 784 or N_CLASSES, is about the learner's own data.
OWN_SIZES = re.compile(r"(?<![\w.\[])([2-9]|\d\d+)\b|\b[A-Z][A-Z_]{3,}\b|\blayers?_(dims|sizes)\b|\bn_[xy]\b")


def check_file(workspace: Workspace, options: Options) -> CheckResult:
    """The course's functions and `trace` are compared tensor by tensor. Other code is watched training."""
    try:
        program = Program(workspace)
    except SyntaxError as error:
        return CheckResult(crash=crash_of(error))
    result = examine(program, options)
    if result.crash and result.crash.error.startswith("AssertionError"):
        result = behind_asserts(result.crash, examine(Program(workspace, asserts=False), options))
    if result.obstacle and not result.failed:
        watched = watch(workspace, options)
        if not watched.obstacle or result.obstacle == NO_INTERFACE:
            result = replace(watched, skipped=result.skipped if watched.obstacle else [])
    else:
        with suppress(KeyboardInterrupt):  # the time limit is no reason to lose a verdict
            if result.passed:
                result.complete_from(watch(workspace, Options(), own_only=True))
            elif result.findings:
                result.place_from(watch(workspace, Options()))
    return with_tape(result, vars(program.main.module))


def watch(workspace: Workspace, options: Options, own_only: bool = False) -> CheckResult:
    """A fault of ours keeps its traceback, and must not count against the learner."""
    try:
        return Attempts(workspace, options).result(own_only)
    except InputError as error:  # a module beside the file cannot be read
        return CheckResult(obstacle=str(error))
    except Exception:
        note = f"The training could not be watched, through a bug in keras-dnn:\n{traceback.format_exc()}"
        return CheckResult(obstacle="The check itself failed.", notes=[note])


def behind_asserts(crash: Crash, behind: CheckResult) -> CheckResult:
    """An assert on a shape stops the code before the mistake shows, so look behind it too."""
    if OWN_SIZES.search(crash.code.partition("#")[0]):
        behind.notes.append(f"Asserts were switched off: the one at {crash.where} expects your own sizes.")
    else:
        behind.crash = crash
    return behind


def examine(program: Program, options: Options) -> CheckResult:
    try:
        if line := program.main.lost_function():
            raise CannotCheck(f"A function to check could not be loaded: {line}")
        learner = Learner(vars(program.main.module))
        program.notes += supply_data_globals(learner, program.main)
        result = Examination(learner, options, program.why_missing).result()
    except CannotCheck as error:
        result = CheckResult(obstacle=str(error))
    result.notes += dict.fromkeys(program.notes)
    result.skipped = program.main.skipped()
    return result


def supply_data_globals(learner: Learner, file: File) -> Iterator[str]:
    """Notebooks often read these two from the cell that made the data, which is skipped."""
    for name in sorted(file.reads & {"m", "parameters"}):
        if name in learner.namespace:
            yield f"The code reads the global `{name}`, which does not follow the data that it is given."
        elif file.why_missing(name):
            learner.data_globals.append(name)
            yield f"The code reads the global `{name}`, which was set for each network tried."


def confine(workspace: Workspace, parent: psutil.Process) -> None:
    """Keep this process inside the workspace, and end it with its parent."""

    def leave_with_parent() -> None:
        parent.wait()  # killed outright, it can neither stop us nor remove the copies
        shutil.rmtree(workspace.root, ignore_errors=True)
        os._exit(1)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if threading.get_ident() != watchdog.ident:
            workspace.audit(event, arguments)

    os.chdir(workspace.folder)
    watchdog = threading.Thread(target=leave_with_parent, daemon=True)
    watchdog.start()
    sys.addaudithook(audit)


def main() -> None:
    request = json.loads(sys.argv.pop())
    hidden, task, sizes = request["options"]
    options = Options(hidden and tuple(hidden), task, sizes and tuple(sizes))
    workspace = Workspace(Path(request["path"]), Path.cwd())
    confine(workspace, psutil.Process(request["parent"]))
    threading.Timer(request["timeout"], _thread.interrupt_main).start()
    try:
        with quietly():
            result = check_file(workspace, options)
    except KeyboardInterrupt as error:
        result, seconds = out_of_time(request["timeout"]), request["timeout"]
        crash = crash_of(
            error, message=f"still running at the time limit of {seconds:g} s: is a loop endless?"
        )
        is_watched = any(f.f_code is watch.__code__ for f, _ in traceback.walk_tb(error.__traceback__))
        if (
            crash.where and not is_watched and time.process_time() > seconds / 4
        ):  # else the machine is just busy
            result = CheckResult(crash=crash)
    root = json.dumps(str(workspace.root)).strip('"')  # without it, a copy's path is the original's
    (workspace.root / "result.json").write_text(json.dumps(result.packed()).replace(root, ""))


if __name__ == "__main__":
    try:
        main()
    except Exception:
        sys.excepthook(*sys.exc_info())
    os._exit(0)  # wait for no thread that the learner's code started
