"""Run the code, extract its training steps, judge them, and combine the verdicts."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from keras_dnn.checker.attempts import judge_training
from keras_dnn.checker.course_helpers import judge_helpers
from keras_dnn.checker.crashes import crash_of, quietly
from keras_dnn.checker.design import Options
from keras_dnn.checker.interface_checks import judge_interface
from keras_dnn.checker.own_tape import with_tape
from keras_dnn.checker.running.made_up import Guess
from keras_dnn.checker.running.program import Program
from keras_dnn.checker.running.project import Project
from keras_dnn.checker.running.snapshot import Snapshot
from keras_dnn.checker.running.stand_ins import MissingData
from keras_dnn.checker.steps.interface import Interface, find_functions
from keras_dnn.checker.verdict import CheckResult
from keras_dnn.checker.workspace import Workspace

NO_INTERFACE = (
    "Found neither L_model_forward(X, parameters) nor trace(parameters, X, Y).\n"
    "Code in any other style can be checked as a file."
)
# An assert that names a size, such as 784 or N_CLASSES, is about the learner's own data.
OWN_SIZES = re.compile(r"(?<![\w.\[])([2-9]|\d\d+)\b|\b[A-Z][A-Z_]{3,}\b|\blayers?_(dims|sizes)\b|\bn_[xy]\b")


@quietly()
def examine_functions(namespace: dict[str, Any], options: Options) -> CheckResult:
    """Check live functions, in this process."""
    result = CheckResult(obstacle=NO_INTERFACE)
    if functions := find_functions(namespace):
        result = judge_interface(Interface(functions, options, {}), is_exact=True)
        if result.parts:
            result.add(judge_helpers(namespace))
    return with_tape(result, namespace)


@quietly()
def examine_file(path: Path, options: Options) -> CheckResult:
    """Check a file, in the child process that is confined to its workspace."""
    sizes = options.sizes
    guess = Guess(n=sizes[0], k=sizes[-1], hidden=sizes[1:-1]) if sizes else Guess()
    try:
        program = Program(Project(Workspace.current), guess)
    except SyntaxError as error:
        return CheckResult(crash=crash_of(error))
    end_of_file = Snapshot(lambda: None, program.scopes)
    result = judge_training(program, options)
    end_of_file.restore()  # judging a loop has wound the program back

    program.loops.is_active = False
    if functions := find_functions(program.namespace):
        result = with_interface(result, Interface(functions, options, program.namespace), program)
    result = with_tape(result, program.namespace)
    result.notes += program.notes
    source = program.project.main
    result.skipped = [
        f"{crash_of(error).where}: the whole cell ({error.msg})" for error in source.syntax_errors
    ]
    if not result.crash:
        errors = [failure.error for failure in program.failures if not isinstance(failure.error, MissingData)]
        result.skipped += [crash_of(error).cause.removeprefix("crash at ") for error in errors[:5]]
    if source.lost_definitions and "backward" not in result.parts and not result.failed:
        result = CheckResult(crash=crash_of(next(iter(source.lost_definitions.values()))))
    return without_workspace(result)


def without_workspace(result: CheckResult) -> CheckResult:
    """Turn the paths of copies, which an error message may hold, back into those of the user's files."""
    root = str(Workspace.current.root)
    if result.crash:
        result.crash = replace(result.crash, error=result.crash.error.replace(root, ""))
    result.obstacle = result.obstacle and result.obstacle.replace(root, "")
    result.skipped = [line.replace(root, "") for line in result.skipped]
    return result


def with_interface(training: CheckResult, interface: Interface, program: Program) -> CheckResult:
    """Judge the course's functions or `trace`, and add what only the training can show."""
    interface = replace(interface, recording=program.recorder.recording)
    is_exact = not training.parts
    result = judge_interface(interface, is_exact)
    if (crash := result.crash) and crash.error.startswith("AssertionError"):
        program.skips_asserts = True  # an assert on a shape stops the code before the mistake shows
        result = judge_interface(interface, is_exact)
        if OWN_SIZES.search(crash.code.partition("#")[0]):
            result.notes.append(
                f"Asserts were switched off: the one at {crash.where} expects your own sizes."
            )
        else:
            result.crash = crash
    if result.obstacle:
        return result if training.obstacle else training
    if result.crash and not result.findings and training.passed and "trace" not in interface.functions:
        return training  # the functions work, though not on networks of our choosing
    result.add(judge_helpers(program.namespace))
    result.add(training, ["initialisation", "update"] if "backward" in result.parts else training.scores)
    return result
