"""Find a file's training loop: as the file stands, on made-up data, or in a function that it never calls."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from keras_dnn.checker.blame import certain_crash
from keras_dnn.checker.crashes import crash_of
from keras_dnn.checker.design import Options
from keras_dnn.checker.loop_checks import judge_loop
from keras_dnn.checker.names import call, required_roles
from keras_dnn.checker.running.loops import OUR_LOOP, TURNS
from keras_dnn.checker.running.made_up import BATCH_LAYOUTS, EXAMPLE_LAYOUTS, MANY_EXAMPLES, Guess
from keras_dnn.checker.running.program import Program
from keras_dnn.checker.running.project import Project
from keras_dnn.checker.running.source import DEFINITIONS
from keras_dnn.checker.running.stand_ins import MissingData
from keras_dnn.checker.verdict import CannotCheck, CheckResult

MOST_TRAINERS = 2
MOST_GUESSES = 30  # for each entry point. Each is one run of the file, as far as its first crash.
SIZE_ERRORS = (ValueError, IndexError, AssertionError, ZeroDivisionError)  # other sizes may avoid these
NO_TRAINING = (
    "Found no training step to check.\n"
    "It takes a loop that computes an output and then updates NumPy weights, or a function that does so once."
)


class Trainer(NamedTuple):
    """A function that seems to train, and that the file does not call with success."""

    owner: str  # its class, or ""
    name: str

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}".lstrip(".")


def judge_training(first: Program, options: Options) -> CheckResult:
    """Give the verdict on a file's training. `first` is its run on the first guess."""
    doubt = CheckResult(obstacle=NO_TRAINING)
    for trainer in [None, *trainers(first.project)]:
        result = judge_guesses(first, trainer, options)
        if not result.obstacle:
            return result
        if doubt.obstacle == NO_TRAINING:
            doubt = result
        if first.loops.training and not first.has_made_up_data:
            break
    return doubt


def judge_guesses(first: Program, trainer: Trainer | None, options: Options) -> CheckResult:
    """Judge the file's own run, or a call of one trainer, on successive guesses at the data.

    A guess may itself be to blame for a failure, so a pass on another guess outranks it.
    """
    results = []
    crashed = []
    for program in runs(first, trainer):
        if crash := certain_crash(program):
            return CheckResult(crash=crash)
        try:
            result = judge_loop(program.loops, options, program.has_made_up_data)
        except (CannotCheck, MissingData) as doubt:
            result = CheckResult(obstacle=str(doubt))
        if result is None:
            if failure := program.training_failure:
                crashed.append((failure, program))
            continue
        result.notes += supplied_notes(program, trainer)
        if result.passed or not program.has_made_up_data:
            return result
        results.append(result)
        if sum(result.failed for result in results) == 2:
            break
    if results:
        return max(results, key=lambda result: (result.failed, result.cause != "unknown"))
    if not crashed:
        return CheckResult(obstacle=NO_TRAINING)
    failure, program = max(  # the run that got furthest
        crashed, key=lambda pair: (pair[0].after_targets, pair[0].in_network, pair[0].work)
    )
    if failure.is_shape_clash:
        return CheckResult(crash=crash_of(failure.error), notes=list(supplied_notes(program, trainer)))
    if isinstance(failure.error, CannotCheck):  # our own call lacked an argument
        return CheckResult(obstacle=str(failure.error))
    data = " on made-up data" if program.has_made_up_data else ""
    return CheckResult(obstacle=f"No training step could be run{data}.\n\n{crash_of(failure.error)}")


def runs(first: Program, trainer: Trainer | None) -> Iterator[Program]:
    """Run the file on each layout of the data, and on the sizes that its crashes suggest."""
    layouts = BATCH_LAYOUTS + (EXAMPLE_LAYOUTS if trainer else [])
    # A stack of guesses, each with the work that its run must exceed for its crash to suggest more guesses.
    waiting = [(replace(first.guess, layout=layout), -1.0) for layout in reversed(layouts)]
    tried: set[Guess] = set()
    while waiting and len(tried) < MOST_GUESSES:
        guess, to_beat = waiting.pop()
        if guess in tried:
            continue
        tried.add(guess)
        program = first if guess == first.guess and not trainer else Program(first.project, guess)
        if trainer:
            program.failures.clear()  # those of the file's own run have been dealt with
            program.run_statement(partial(train, program, trainer), may_train=True)
        yield program
        if not program.has_made_up_data or not (program.loops.training or program.trying):
            return
        failure = program.training_failure
        if not (failure or program.loops.training):  # perhaps there was not one full batch
            waiting.insert(0, (replace(guess, m=MANY_EXAMPLES), -1.0))
        elif failure and failure.work > to_beat and (failure.sizes or isinstance(failure.error, SIZE_ERRORS)):
            waiting += [(other, failure.work) for other in reversed(guess.corrections(failure.sizes))]
        waiting.sort(key=lambda pair: -pair[0].m)  # many examples are slow, and so come last


def supplied_notes(program: Program, trainer: Trainer | None) -> Iterator[str]:
    """Yield a note on each thing that the check supplied: a call, or data."""
    if trainer:
        yield f"The file's own run does not train, so the check called {trainer}."
    if program.has_made_up_data:
        values = program.guess.values()
        yield f"The data was made up, with X of shape {values['X'].shape} and Y of shape {values['Y'].shape}."


# Calling a function that the file leaves uncalled.


def trainers(project: Project) -> list[Trainer]:
    """List the functions that may train, those that reach the most code first."""
    reach = {}
    for _, statement in project.main.statements:
        owner = statement.name if isinstance(statement, ast.ClassDef) else ""
        for function in getattr(statement, "body", []) if owner else [statement]:
            if not isinstance(function, DEFINITIONS) or function.name.startswith("__"):
                continue
            if project.may_train(function):
                reach[Trainer(owner, function.name)] = len(project.reached_nodes(function))
    return sorted(reach, key=lambda trainer: -reach[trainer])[:MOST_TRAINERS]


def train(program: Program, trainer: Trainer) -> None:
    """Call a trainer on made-up data. It is called a few times, in case it makes only one step."""
    values = program.guess.values()
    function = program.namespace[trainer.owner or trainer.name]
    if trainer.owner:
        function = getattr(instance_of(function, program, values), trainer.name)
    roles = required_roles(function, values)
    if "pairs" in roles and "Y" in roles:  # as in fit(data, labels)
        values["pairs"] = values["X"]
    takes_two = "pairs" not in roles and sum(role in (None, "X", "Y") for role in roles) > 1
    order = ["X", "Y"] if takes_two else ["pairs"] * (None in roles)
    step = partial(call, function, values, [*order, "epochs", "width", "rate"][: len(roles)], ["penalty"])
    program.has_made_up_data |= bool(roles)
    repeat(program, function, step)


def repeat(program: Program, function: Callable[..., Any], step: Callable[[], object]) -> None:
    """Run a step in a loop of ours, which reports its turns as a learner's loop does."""

    def turn() -> object:
        return function, step()  # naming the function lets a snapshot reach its object

    with program.loops.loop(OUR_LOOP):
        for _ in range(TURNS + 1):
            if program.loops.should_stop(turn):
                break
            turn()


def instance_of(owner: type, program: Program, values: dict[str, Any]) -> object:
    """Return the file's own object of a class, which may have been given layers, or else make one."""
    for value in reversed(program.namespace.values()):
        if type(value) is owner and not program.loops.has_cut:
            return value
    unknown = required_roles(owner, values).count(None)
    program.has_made_up_data = True
    return call(owner, values, {0: [], 1: ["sizes"]}.get(unknown, ["n", "width", "k"]))
