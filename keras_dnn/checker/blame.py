"""Tell a crash that is the learner's from one that is owed to what the check made up or left out."""

import ast
import inspect
import re
import traceback

from keras_dnn.checker.crashes import crash_of
from keras_dnn.checker.running.program import Failure, Program
from keras_dnn.checker.running.project import Project
from keras_dnn.checker.running.snapshot import LEARNER_MODULE
from keras_dnn.checker.running.source import last_name
from keras_dnn.checker.verdict import Crash

UNPACKED_CALL = re.compile(r"[\w.]+\s*,[\w.,\s]+=\s*(?:self\.)?(\w+)\(")  # W, b = initialise(


def certain_crash(program: Program) -> Crash | None:
    """Return the first error that is the learner's for certain, and stops the network or the whole script."""
    project = program.project
    for failure in program.failures:
        could_be_training = failure.statement == program.training_statement or not program.loops.training
        is_relevant = project.main.is_script or (could_be_training and failure.statement in program.trying)
        if is_relevant and (
            is_independent_of_data(failure.error, program) or is_on_own_data(failure, project)
        ):
            lost = project.main.lost_definitions.get(getattr(failure.error, "name", ""))
            return crash_of(lost or failure.error)
    return None


def is_independent_of_data(error: BaseException, program: Program) -> bool:
    """Tell whether no data could prevent an error, such as a name that is set nowhere."""
    sources = program.project.sources.values()
    nodes = program.project.nodes
    crash = crash_of(error)
    sets_names_dynamically = any(last_name(node) in ("exec", "setattr", "__dict__") for node in nodes)
    if not crash.where or sets_names_dynamically:
        return False
    if type(error) is NameError:
        is_set = any(error.name in source.global_names for source in sources)
        is_lost = any(s.syntax_errors and error.name not in s.lost_definitions for s in sources)
        may_be_imported = program.has_lost_names and str(error.name).isupper()  # as a constant may
        return not (is_set or is_lost or may_be_imported)
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith(LEARNER_MODULE):
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        is_set = any(node.attr == error.name and isinstance(node.ctx, ast.Store) for node in attributes)
        own_class = (n for n in nodes if isinstance(n, ast.ClassDef) and n.name == type(error.obj).__name__)
        return not (is_set or (program.missing_modules and any(node.bases for node in own_class)))
    call = UNPACKED_CALL.match(crash.code)
    if type(error) is TypeError and call and never_returns(call[1], program.project):
        return True
    return error in program.bad_calls


def never_returns(name: str, project: Project) -> bool:
    """Tell whether the learner has functions of this name, and none of them returns anything."""
    functions = [node for node in project.nodes if isinstance(node, ast.FunctionDef) and node.name == name]
    nodes = [node for function in functions for node in ast.walk(function)]
    return bool(nodes) and not any(isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in nodes)


def is_on_own_data(failure: Failure, project: Project) -> bool:
    """Tell whether the file as written, with nothing made up or left out, fails in its own arithmetic."""
    error = failure.error
    is_in_arithmetic = failure.in_network or (isinstance(error, ValueError) and failure.sizes)
    if not (failure.is_as_written and is_in_arithmetic):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    libraries = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames}
    if libraries & {"pandas", "sklearn", "scipy"}:  # these change from version to version
        return False
    if isinstance(error, AttributeError):
        return not inspect.ismodule(error.obj) and "pandas" not in type(error.obj).__module__
    if isinstance(error, TypeError):
        return not project.main.is_python_2
    return isinstance(error, ValueError | LookupError | NameError | AssertionError | ArithmeticError)
