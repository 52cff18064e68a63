"""Run a learner's file, rewritten by `hooks`, up to the steps that a listener wants. All runs are alike."""

import operator
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from inspect import ismethod
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np

from keras_dnn.checker.importer import Importer, LazyImport
from keras_dnn.checker.statements import Statement
from keras_dnn.checker.verdict import ACCIDENTS, DRIVER
from keras_dnn.checker.watching.crashes import WayBack
from keras_dnn.checker.watching.drivers import handed_on, paired
from keras_dnn.checker.watching.hooks import Rewriter
from keras_dnn.checker.watching.made_up import (
    MANY_EXAMPLES,
    Absent,
    InputGuess,
    StandInActivation,
    helper,
    role,
)
from keras_dnn.checker.watching.project import Entry, Project
from keras_dnn.checker.watching.recorder import WORK_PER_OPERATION, Enough, Listener, is_number, is_ragged
from keras_dnn.checker.workspace import Workspace
from scratch_ref.activations import ACTIVATIONS

HANDOUTS = Path(__file__).with_name("handouts.py")
LIBRARIES = {"scipy", "sklearn", "pandas"}  # any other draws, downloads or trains by itself, and is left out
SEEDED = {"default_rng", "RandomState", "seed", "Random"}
LONGEST_RANGE = 100_000
RAGGED_TAKERS = (np.array, np.asarray, np.empty_like, np.zeros_like, np.copy)
NUMBER_TYPES = (float, np.float32, np.float64)
HEARD_BUILTINS = (sum, abs, open, float)


def old_range(*bounds: float) -> range | list[int]:
    """In Python 2 it was a list, and a quotient of two counts was whole."""
    numbers = range(*map(int, bounds))
    return list(numbers) if len(numbers) < LONGEST_RANGE else numbers


def listing(lazy: Callable[..., Iterator[Any]]) -> Callable[..., list[Any]]:
    return lambda *arguments: list(lazy(*arguments))


OLD_BUILTINS = {"range": old_range, "xrange": old_range, "zip": listing(zip), "map": listing(map)}


def as_of_old(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """NumPy used to take an array of one element for a number, and to allow ragged arrays."""
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError):
        match arguments:
            case [np.ndarray(size=1) as number]:
                return function(number.item(), **keywords)
            case [[np.ndarray(), *_] as layers] if function in RAGGED_TAKERS:
                return function(ragged(layers))
        raise


def ragged(layers: Sequence[Any]) -> Any:
    return np.fromiter(layers, object)


class Rehearsal(Importer):
    """One run. The rewritten code knows this object as `__watch__`."""

    accidents = ACCIDENTS
    handed_on, paired = staticmethod(handed_on), staticmethod(paired)

    def __init__(
        self,
        workspace: Workspace,
        project: Project,
        rewriter: Rewriter,
        entry: Entry,
        guess: InputGuess,
        listener: Listener,
    ) -> None:
        super().__init__(workspace)
        workspace.fetched.clear()  # an earlier run may have changed the copies
        self.project, self.rewriter, self.guess, self.listener = project, rewriter, guess, listener
        self.entry = entry
        self.modules: dict[Path, ModuleType] = {}
        self.loops = self.operations = 0  # how many are open, and how many have been done
        self.made_up: list[str] = []
        self.activations = {name: StandInActivation(name) for name in ACTIVATIONS}
        self.forgiven: list[BaseException] = []
        self.crash: BaseException | None = None  # the last error that ended a loop
        self.progress = 0  # the operations that had been done by then
        self.failed: tuple[Any, ...] = ()  # the operands of the last operation that failed
        self.sizes: set[int] = set()  # those of the operation behind the crash
        self.bad_call: TypeError | None = None  # the code called its own function with the wrong arguments
        self.way_back = WayBack()
        self.clashed = False  # whether the crash was a clash of shapes on the way back
        random.seed(0)
        np.random.seed(0)
        with suppress(Enough):
            self.run(project.main.path, entry.statements, entry.free)

    @property
    def guessed(self) -> bool:
        return any(role(name) in ("X", "Y", "pairs", "n", "k", "sizes") for name in self.made_up)

    def run(self, path: Path, statements: list[Statement], free: set[str]) -> None:
        old = OLD_BUILTINS if self.project.source(path).is_old else {}
        module = self.modules[path] = self.new_module(path, __watch__=self, **old)
        self.listener.scopes[str(path)] = vars(module)
        for statement in statements:
            if not statement.is_definition:  # by now any `import *` has had its chance to set them
                vars(module).update({name: self.make_up(name) for name in sorted(free - vars(module).keys())})
            try:
                exec(self.rewriter.code_of(statement), vars(module))
            except ACCIDENTS:
                self.forgive()
                vars(module).update(
                    {n: self.make_up(n) for n in sorted(statement.binds - vars(module).keys())}
                )

    def missing(self, name: str) -> ModuleType:
        is_wanted = self.project.mentioned & {"affine_forward", "affine_relu_forward"}
        if not (is_wanted and name.endswith(("layers", "layer_utils"))):
            return super().missing(name)
        self.notes.append(f"{name} is not beside the file, so the usual layer functions were supplied.")
        if HANDOUTS not in self.modules:
            self.run(HANDOUTS, self.project.source(HANDOUTS).statements, set())
        return self.modules[HANDOUTS]

    def load(self, path: Path) -> ModuleType:
        if path not in self.modules:
            self.run(path, self.project.library(path), set())
        return self.modules[path]

    def library(self, name: str, fromlist: tuple[str, ...]) -> Any:
        if name.partition(".")[0] not in LIBRARIES:
            raise ModuleNotFoundError(f"{name} is left out", name=name)
        return __import__(name, fromlist=fromlist) if "*" in fromlist else LazyImport(name, fromlist)

    # The hooks.

    def apply(self, index: int, *operands: Any) -> Any:
        if any(map(is_ragged, operands)):  # layer by layer, so that each is heard
            count = max(len(operand) for operand in operands if is_ragged(operand))
            parts = [
                part if is_ragged(part) or isinstance(part, list) else [part] * count for part in operands
            ]
            return ragged([self.apply(index, *layer) for layer in zip(*parts, strict=True)])
        return self.operate(index, getattr(operator, self.rewriter.sites[index].op), (), operands, {})

    def callee(self, index: int, function: Any) -> Any:
        """Calls into libraries are recorded. The learner's own functions report for themselves."""
        home = str(getattr(function, "__module__", ""))
        if isinstance(function, Absent) or (home == "builtins" and function not in HEARD_BUILTINS):
            return function  # super() needs its frame
        site = self.rewriter.sites[index]
        op = site.op
        if home.startswith("checked_"):
            is_unique = len(self.project.definitions.get(op, ())) == 1 and not site.filename.startswith(
                DRIVER
            )
            is_ready = ismethod(function) or getattr(function, "__qualname__", "") == op  # it needs no `self`
            return partial(self.own_call, function) if is_unique and is_ready else function
        if home.startswith("sklearn") and not self.loops and (self.guessed or op.startswith("fetch")):
            return Absent()  # it is slow to import, and what it would prepare can be made up as well
        this = (function.__self__,) if isinstance(function, BuiltinFunctionType) else ()
        if ismethod(function) and isinstance(function.__self__, Path):  # such as path.exists
            function = getattr(self.workspace.redirect(function.__self__), function.__name__)
        # A table that is parsed by hand sends every cell through these, too many to look up on disk.
        is_parsing = any(function is kind for kind in NUMBER_TYPES) or (
            this and isinstance(this[0], str | list | dict)
        )

        def call(*arguments: Any, **keywords: Any) -> Any:
            if op in SEEDED and all(value is None for value in (*arguments, *keywords.values())):
                arguments, keywords = (0,), {}
            if not is_parsing:
                arguments = tuple(map(self.workspace.redirect, arguments))
                keywords = {name: self.workspace.redirect(value) for name, value in keywords.items()}
            return None if op == "sleep" else self.operate(index, function, this, arguments, keywords)

        return call

    def own_call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and not error.__traceback__.tb_next:  # the function never began
                self.bad_call = error
            raise

    def named(self, index: int, value: Any) -> Any:
        site = self.rewriter.sites[index]
        name = site.variable.rpartition(".")[2]
        if isinstance(value, Absent):
            return self.present(name, value)
        if isinstance(value, int) and value > MANY_EXAMPLES and role(name) == "batch" and self.guessed:
            return self.make_up(name)  # made-up data would not fill one batch
        self.listener.hear(site, (), value)
        return value

    def present(self, name: str, value: Any) -> Any:
        is_wanted = isinstance(value, Absent) and not self.loops and (role(name) or helper(name))
        return self.make_up(name) if is_wanted else value

    @contextmanager
    def iteration(self, index: int) -> Iterator[None]:
        self.listener.spend(WORK_PER_OPERATION)
        self.loops += 1
        try:
            with self.listener.iteration(self.rewriter.sites[index]):
                yield
        except ACCIDENTS as error:
            self.crash, self.progress, self.sizes = error, self.operations, sizes_in(self.failed)
            self.clashed = isinstance(error, ValueError) and self.way_back.clashes(self.failed)
            raise
        finally:
            self.loops -= 1

    def forgive(self, always: bool = False) -> None:
        """Outside loops, the file goes on after an error. Inside, only printing may fail."""
        error = sys.exception()
        if self.loops and not always and error:
            raise error
        self.failed = ()
        if error and not always and error is not self.crash:
            self.forgiven.append(error)

    def make_up(self, name: str) -> Any:
        self.made_up.append(name)
        kind, is_derivative, _ = (helper(name) or "").partition("'")
        if activation := self.activations.get(kind):
            return activation.backward if is_derivative else activation.forward
        return self.guess.value(name)

    def operate(
        self,
        index: int,
        function: Callable[..., Any],
        this: tuple[Any, ...],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        site = self.rewriter.sites[index]
        if arguments and isinstance(arguments[0], Absent):
            return arguments[0]
        operands = self.listener.copies(site, this + arguments)
        try:
            result = as_of_old(function, arguments, keywords)
        except ACCIDENTS:
            self.failed = this + arguments
            raise
        if isinstance(result, np.ndarray) and result.dtype == np.float32:
            result = result.astype(float)  # finite differences need the digits
        self.operations += 1
        if self.loops and self.listener.is_scouting:
            self.way_back.follow(site.op, this + arguments, result)
        self.listener.hear(site, operands, result)
        return result


def sizes_in(value: Any) -> set[int]:
    if isinstance(value, tuple | list):
        return set().union(*map(sizes_in, value[:4]))
    return (
        {abs(value)}
        if isinstance(value, int)
        else set(getattr(value, "shape", ()) if is_number(value) else ())
    )
