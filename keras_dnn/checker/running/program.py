"""Run a learner's file and the modules beside it, and carry on where a library or the data is missing."""

import ast
import builtins
import random
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.crashes import ACCIDENTS
from keras_dnn.checker.names import role_of
from keras_dnn.checker.running import stand_ins
from keras_dnn.checker.running.loops import LoopFinder
from keras_dnn.checker.running.made_up import DATA_ROLES, SHAPE_ROLES, Guess, sizes_in
from keras_dnn.checker.running.project import Project
from keras_dnn.checker.running.recorder import Recorder, Site
from keras_dnn.checker.running.snapshot import LEARNER_MODULE
from keras_dnn.checker.running.source import DEFINITIONS, Source, last_name
from keras_dnn.checker.running.stand_ins import PROGRESS_BARS, Absent, LazyImport

# Any library but these draws, downloads or trains by itself, and is left out.
LIBRARIES = (sys.stdlib_module_names | {"numpy", "scratch_ref"}) - {"tkinter", "turtle", "webbrowser"}
SLOW_LIBRARIES = {"scipy", "sklearn", "pandas"}
COURSE_HELPERS = re.compile(r"dnn_(app_)?utils(_v\d+)?", re.IGNORECASE)
RECORDED_BUILTINS = {"sum", "abs", "float", "int", "len", "open"}  # others, like super(), need their frame
DATA_LOADER = re.compile(r"load|read|fetch")
CLOCKS = (time.time, time.perf_counter, time.process_time, time.monotonic)
SEEDED_CALLS = {"default_rng", "RandomState", "seed", "Random"}


class Failure(NamedTuple):
    """An error that the run went on from, and what had happened by then."""

    error: BaseException
    statement: int  # the number of the top-level statement
    sizes: set[int]  # of the operands, if it was an operation that failed
    work: float
    in_network: bool  # the statement had computed a matrix product
    is_as_written: bool  # nothing had failed, been made up or been cut short
    after_targets: bool  # the output had met targets of its own shape, so the data fits
    is_shape_clash: bool  # and then sizes clashed that are all the network's own


class Builtins(dict[str, Any]):
    """The builtins of a learner's module. Python looks here last, so we hear of names that are unset."""

    find_unset: Callable[[str], Any]

    def __missing__(self, name: str) -> Any:
        self[name] = self.find_unset(name)
        return self[name]


class Program:
    """One run of a learner's file. All runs with the same guess at the data are alike."""

    # The errors that the rewritten code names.
    ACCIDENTS = ACCIDENTS
    MissingData = stand_ins.MissingData
    PRINT_ERRORS = (MissingData, TypeError, ValueError, LookupError, ArithmeticError)

    def __init__(self, project: Project, guess: Guess) -> None:
        self.project = project
        self.workspace = project.workspace
        self.guess = guess
        self.modules: dict[Path, ModuleType] = {}
        self.scopes: list[ModuleType] = []
        self.recorder = Recorder(project.sites)
        self.loops = LoopFinder(self.recorder, self.scopes)
        self.failures: list[Failure] = []
        self.missing_modules: list[str] = []
        self.notes: list[str] = []
        self.bad_calls: list[BaseException] = []  # the code called its own function with the wrong arguments
        self.has_made_up_data = False
        self.has_lost_names = False  # a `from module import *` found no module
        self.skips_asserts = False
        self.statement = 0
        self.trying: set[int] = set()  # the top-level statements that look as if they train
        self.training_statement: int | None = None

        self.workspace.reset()
        random.seed(0)
        np.random.seed(0)
        self.namespace = vars(self.load(self.workspace.script))

    def load(self, path: Path) -> ModuleType:
        """Run one of the learner's files as a module, unless it has been run."""
        if path not in self.modules:
            source = self.project.source(path)
            module = ModuleType(LEARNER_MODULE + path.stem)
            self.modules[path] = sys.modules[module.__name__] = module  # dataclasses look for it there
            self.scopes.append(module)
            names = Builtins(vars(builtins) | stand_ins.EXTRA_BUILTINS)
            names.update(stand_ins.PYTHON_2_BUILTINS if source.is_python_2 else {})
            names.update(__program__=self, __recorder__=self.recorder, __loops__=self.loops)
            names.update(__import__=partial(self.import_module, path.parent))
            names.find_unset = self.find_unset
            vars(module).update(__file__=str(self.workspace.copy_of(path)), __builtins__=names)
            if path == self.workspace.script:
                module.__name__ = MainName(module.__name__)
            self.execute(source, vars(module))
        return self.modules[path]

    def execute(self, source: Source, namespace: dict[str, Any]) -> None:
        for filename, statement in source.statements:
            code = self.project.code(statement, filename)
            may_train = not isinstance(statement, DEFINITIONS) and self.project.may_train(statement)
            self.run_statement(partial(exec, code, namespace), may_train)

    def run_statement(self, action: Callable[[], object], may_train: bool) -> None:
        """Run a top-level statement, or a call that stands in for one, and go on if it fails."""
        training = self.loops.training
        self.statement += 1
        if may_train:
            self.trying.add(self.statement)
        self.loops.begin_statement()
        self.recorder.layer_sizes.clear()
        self.recorder.has_met_targets = False
        try:
            action()
        except ACCIDENTS:
            self.forgive()
        if self.loops.training is not training:
            self.training_statement = self.statement

    def run_magic(self, name: str, namespace: dict[str, Any]) -> None:
        """Run another file in this namespace, as IPython's `%run` does."""
        path = (self.workspace.script.parent / name).resolve()
        if not path.is_file():
            self.missing_modules.append(path.stem)
            self.has_lost_names = True
        elif path not in self.modules:
            self.modules[path] = self.modules[self.workspace.script]
            self.execute(self.project.source(path), namespace)

    # Imports.

    def import_module(
        self, home: Path, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """Take the place of `__import__`, for a module in the folder `home`."""
        fromlist = fromlist or ()
        top = name.partition(".")[0]
        if top in LIBRARIES and not level:
            return __import__(name, fromlist=fromlist)
        folder = self.workspace.script.parent
        above = [home, *home.parents][level - 1 : level] if level else [home, folder, *folder.parents[:2]]
        for root in above:
            if module := self.import_own(root, name, fromlist):
                return module
        if COURSE_HELPERS.fullmatch(name.rpartition(".")[2]):
            self.notes.append(f"{name} is not beside the file, so its sigmoid and relu are the reference's.")
            self.has_lost_names = True  # it holds more than we supply
            return stand_ins.course_helpers(name)
        if "*" in fromlist:
            self.missing_modules.append(name)
            self.has_lost_names = True
            return np if top == "pylab" else ModuleType(name)
        if top in SLOW_LIBRARIES:
            return LazyImport(name if fromlist else top)
        self.missing_modules.append(name)
        return Absent()

    def import_own(self, root: Path, name: str, fromlist: tuple[str, ...]) -> ModuleType | None:
        """Import one of the learner's modules or packages from a folder, if it is there."""
        parts = name.split(".") if name else []
        path = root.joinpath(*parts)
        submodules = [part for part in fromlist if (path / f"{part}.py").is_file()]
        if parts and path.with_suffix(".py").is_file():
            module = self.load(path.with_suffix(".py"))
        elif (path / "__init__.py").is_file():
            module = self.load(path / "__init__.py")
        elif submodules:
            module = ModuleType(name)
        else:
            return None
        for part in submodules:
            vars(module).setdefault(part, self.load(path / f"{part}.py"))
        for part in [] if fromlist else reversed(parts[1:]):  # `import a.b` binds a
            package = ModuleType(name)
            setattr(package, part, module)
            module = package
        return module

    def require(self, name: str) -> None:
        """Raise ImportError for a module that would be left out, so that the code can use its fallback."""
        if isinstance(self.import_module(self.workspace.script.parent, name), Absent):
            raise ImportError(name)

    # Calls.

    def callee(self, index: int, function: Any) -> Any:
        """Return what is to be called in a function's place. This is the hook on each call."""
        site = self.project.sites[index]
        home = str(getattr(function, "__module__", ""))
        if isinstance(function, Absent) or (home == "builtins" and site.function not in RECORDED_BUILTINS):
            return function
        if home.startswith(LEARNER_MODULE):
            return partial(self.call_own, function)
        if site.function in ("sleep", "plot", "hist") or site.function.startswith("fetch_"):
            return Absent()
        if function in CLOCKS:
            function = self.recorder.clock
        if isinstance(receiver := getattr(function, "__self__", None), Path):  # such as path.exists
            function = getattr(self.workspace.redirect(receiver), function.__name__)
        # A table that is parsed by hand sends every cell through these, too many to look up on disk.
        is_parsing = site.function in ("float", "int", "float64") or isinstance(receiver, str | list | dict)
        return partial(self.call_library, site, function, is_parsing)

    def call_own(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and not error.__traceback__.tb_next:  # the function never began
                self.bad_calls.append(error)
            raise

    def call_library(
        self, site: Site, function: Callable[..., Any], is_parsing: bool, /, *arguments: Any, **keywords: Any
    ) -> Any:
        if site.function in SEEDED_CALLS and all(value is None for value in (*arguments, *keywords.values())):
            return function(0)
        if not is_parsing:
            arguments = tuple(map(self.workspace.redirect, arguments))
            keywords = {name: self.workspace.redirect(value) for name, value in keywords.items()}
        return self.recorder.apply(site, function, arguments, keywords)

    # Failures, and what stands in for their results.

    @property
    def is_setting_up(self) -> bool:
        """Whether the file is running outside all loops. Only there is anything forgiven or made up."""
        return self.loops.is_watching and not self.loops.open

    def forgive(self, tolerated: Any = ()) -> None:
        """Note the error that is being handled and go on, or raise it again inside a loop."""
        error: Any = sys.exception()
        if not self.is_setting_up:
            if isinstance(error, tolerated):
                return
            raise error
        sizes = sizes_in(self.recorder.failed_operands)
        is_clash = isinstance(error, ValueError) and bool(sizes) and sizes <= self.recorder.layer_sizes | {1}
        failure = Failure(
            error,
            self.statement,
            sizes,
            self.recorder.work,
            in_network=bool(self.recorder.layer_sizes),
            is_as_written=not (self.failures or self.has_made_up_data or self.loops.has_cut),
            after_targets=self.recorder.has_met_targets,
            is_shape_clash=self.recorder.has_met_targets and is_clash,
        )
        self.failures.append(failure)
        self.recorder.failed_operands = ()

    @property
    def training_failure(self) -> Failure | None:
        """The error that stopped the code which looks as if it trains, if possible in its arithmetic."""
        failures = [failure for failure in self.failures if failure.statement in self.trying]
        return max(failures, key=lambda f: (f.in_network, bool(f.sizes)), default=None)

    def is_missing(self, value: Any) -> bool:
        """Tell whether a value stands in for missing data, or is an array that a failure left empty."""
        is_empty = isinstance(value, np.ndarray) and not value.size and bool(self.failures)
        is_data = (
            isinstance(value, Absent) and value._items is None and not value._name.startswith(PROGRESS_BARS)
        )
        return (is_empty or is_data) and self.is_setting_up

    def substitute(self, variable: str, is_argument: bool = False) -> Any:
        """Make up a value for a variable, if its name says what it holds."""
        values = self.guess.values()
        name = variable.rpartition(".")[2]
        if name in stand_ins.EXTRA_BUILTINS or name in ("range", "zip", "map"):  # as from `six` or `past`
            return stand_ins.EXTRA_BUILTINS.get(name) or vars(builtins)[name]
        role = role_of(name, values) if self.is_setting_up or is_argument else None
        is_raw_table = role == "pairs" and (name in ("data", "dataset") or isinstance(values[role], tuple))
        if role is None or (is_raw_table and not is_argument):
            return Absent()
        self.has_made_up_data |= role in DATA_ROLES + SHAPE_ROLES
        return values[role]

    def find_unset(self, name: str) -> Any:
        """Return a substitute for a name that is unset through no fault of the code, or raise KeyError."""
        main = self.project.main
        for cell, statement in [] if main.is_script else main.statements:  # cells may be run in any order
            if isinstance(statement, DEFINITIONS) and statement.name == name:
                namespace = vars(self.scopes[0])
                exec(self.project.code(statement, cell), namespace)
                return namespace[name]
        is_top_level = sys._getframe(2).f_code.co_name == "<module>"
        if self.has_lost_names:
            callees = {last_name(node.func) for node in self.project.nodes if isinstance(node, ast.Call)}
            owners = {last_name(node.value) for node in self.project.nodes if isinstance(node, ast.Attribute)}
            if name in callees or (name in owners and name in ("np", "plt")):
                return np if name == "np" else Absent()
        if is_top_level and DATA_LOADER.match(name):
            return Absent()
        has_own_data = self.recorder.layer_sizes and not self.has_made_up_data
        if is_top_level and not has_own_data and (self.has_lost_names or role_of(name, DATA_ROLES)):
            return self.substitute(name, is_argument=True)
        raise KeyError(name)


class MainName(str):
    """The name of the checked module. It also equals "__main__", so that the file runs as a script does."""

    def __eq__(self, other: object) -> bool:
        return other == "__main__" or super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__
