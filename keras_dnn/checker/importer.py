"""Load the definitions in a learner's files, with stand-ins for modules that are slow or missing."""

import ast
import builtins
import linecache
import re
import sys
from abc import ABC, abstractmethod
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_dnn.checker.statements import SourceFile, Statement, compiled, needed, open_main_guards
from keras_dnn.checker.verdict import ACCIDENTS, place
from keras_dnn.checker.vocabulary import role_of
from keras_dnn.checker.workspace import Workspace
from scratch_ref.activations import ACTIVATIONS

QUICK_IMPORTS = sys.stdlib_module_names | {"numpy", "scratch_ref"}


class Importer(ABC):
    """Takes the place of `__import__` in a learner's files, so that the modules beside them are found."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.script.parent
        self.notes: list[str] = []

    @abstractmethod
    def load(self, path: Path) -> ModuleType:
        """One of the learner's own modules."""

    @abstractmethod
    def library(self, name: str, fromlist: tuple[str, ...]) -> Any:
        """Anything else that is installed."""

    def __call__(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if top in QUICK_IMPORTS and not level:
            return __import__(name, fromlist=fromlist)
        home = scope["__source__"].parents[max(level - 1, 0)] if scope else self.folder
        roots = [folder.parent for folder in (self.folder, *self.folder.parents) if folder.name == top]
        for folder in (home, self.folder, *roots):
            if module := self.shipped(folder, name, fromlist or ()):
                return module
        if COURSE_MODULE.fullmatch(name.rpartition(".")[2]):
            self.notes.append(f"{name} is not beside the file, so its sigmoid and relu are the reference's.")
            return course_module(name)
        if level or not find_spec(top):
            return self.missing(name)
        return self.library(name, fromlist or ())

    def missing(self, name: str) -> ModuleType:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def new_module(self, path: Path, **extras: Any) -> ModuleType:
        module = ModuleType(f"checked_{path.stem}")
        sys.modules[module.__name__] = module  # dataclasses look for their module there
        names = vars(builtins) | {"__import__": self, "xrange": range} | extras
        vars(module).update(__file__=str(self.workspace.copy_of(path)), __source__=path, __builtins__=names)
        return module

    def shipped(self, folder: Path, name: str, fromlist: tuple[str, ...]) -> ModuleType | None:
        parts = name.split(".") if name else []
        path = folder.joinpath(*parts)
        if parts and path.with_suffix(".py").is_file():
            module = self.load(path.with_suffix(".py"))
        elif (path / "__init__.py").is_file():
            module = self.load(path / "__init__.py")
        elif any((path / f"{part}.py").is_file() for part in fromlist):
            module = ModuleType(name)
        else:
            return None
        for part in fromlist:
            if (path / f"{part}.py").is_file() and not hasattr(module, part):
                setattr(module, part, self.load(path / f"{part}.py"))
        for part in [] if fromlist else reversed(parts[1:]):  # `import a.b` binds a
            module, inner = ModuleType(name), module
            setattr(module, part, inner)
        return module


class Program(Importer):
    """A learner's file and the modules beside it, of which only what the checked functions need is run."""

    def __init__(self, workspace: Workspace, *, asserts: bool = True) -> None:
        super().__init__(workspace)
        self.asserts = asserts
        self.wanted: set[str] = set()  # every name that the code run so far mentions
        self.main = File(workspace.script, self)
        self.files = {workspace.script: self.main}
        self.main.run(set())

    def load(self, path: Path) -> ModuleType:
        if path not in self.files:
            self.files[path] = File(path, self)
        self.files[path].run(self.wanted)
        return self.files[path].module

    def library(self, name: str, fromlist: tuple[str, ...]) -> Any:
        if "*" not in fromlist:
            return LazyImport(name, fromlist)
        lacks_names = any(file.unbound - vars(file.module).keys() for file in self.files.values())
        return __import__(name, fromlist=fromlist) if lacks_names else ModuleType(name)

    def why_missing(self, name: str) -> str | None:
        """Why a global name is unset, if the reason is something that was skipped."""
        reasons = [file.why_missing(name) for file in self.files.values()]
        return next(filter(None, reasons), None)


class File:
    def __init__(self, path: Path, program: Program) -> None:
        self.program, self.module = program, program.new_module(path)
        source = SourceFile(path)
        self.statements, self.unparsed = open_main_guards(source.statements), source.unparsed
        self.outcomes: dict[Statement, BaseException | None] = {}
        self.reads: set[str] = set()
        self.unbound: set[str] = set()

    def run(self, names: set[str]) -> None:
        chosen = needed(self.statements, names)
        self.reads = self.reads.union(*(s.reads for s in chosen))
        for error, defined in self.unparsed:
            if defined & self.reads or any(map(role_of, defined)):
                raise error
        self.unbound = self.reads.difference(vars(builtins), *(s.binds for s in self.statements))
        self.program.wanted = self.program.wanted.union(*(s.mentions for s in chosen))
        for statement in chosen:
            if statement not in self.outcomes:
                self.execute(statement)

    def execute(self, statement: Statement) -> None:
        self.outcomes[statement] = None
        try:
            exec(compiled(statement.node, statement.filename, self.program.asserts), vars(self.module))
        except ACCIDENTS as error:
            if isinstance(error, SyntaxError) and statement.is_definition and "*" not in statement.binds:
                raise
            self.outcomes[statement] = error

    def why_missing(self, name: str) -> str | None:
        for statement in reversed(self.statements):
            error = self.outcomes.get(statement)
            # The course's test cases are imported with * and never shipped, and no network needs them.
            starred = "*" in statement.binds and error and "test" not in ast.unparse(statement.node).lower()
            sets_it = name in statement.binds and (error or statement not in self.outcomes)
            if sets_it or (starred and name in self.unbound):
                return self.describe(statement)
        return None

    def lost_function(self) -> str | None:
        """The failed line, if any, that would have defined one of the functions to check."""
        for statement, error in self.outcomes.items():
            lost = statement.binds - vars(self.module).keys()
            if error and statement.is_definition and any(map(role_of, lost)):
                return self.describe(statement)
        return None

    def describe(self, statement: Statement) -> str:
        error = self.outcomes.get(statement)
        line = quote(statement.filename, statement.node.lineno)
        return f"{line} ({type(error).__name__}: {error})" if error else line

    def skipped(self) -> list[str]:
        """The lines that the check needed and could not run, and the cells that do not parse."""
        cells = [f"{place(e.filename or '', e.lineno)}: the whole cell ({e.msg})" for e, _ in self.unparsed]
        failed = [s for s, error in self.outcomes.items() if error and ("*" not in s.binds or self.unbound)]
        return cells + [self.describe(statement) for statement in failed]


def quote(filename: str, line: int) -> str:
    code = linecache.getline(filename, line).strip()
    return f"{place(filename, line)}: {code if len(code) <= 60 else code[:59] + '…'}"


COURSE_MODULE = re.compile(r"dnn_(app_)?utils(_v\d+)?", re.IGNORECASE)


def course_module(name: str) -> ModuleType:
    """The course's four helpers, from the reference."""
    module = ModuleType(name)
    for activation in ("sigmoid", "relu"):
        g, derivative = ACTIVATIONS[activation]
        setattr(module, activation, lambda Z, g=g: (g(Z), Z))
        setattr(module, f"{activation}_backward", lambda dA, cache, d=derivative: dA * d(cache))
    return module


class Lazy:
    """Stands for a name in a library, and imports the library when the name is first used."""

    def __init__(self, module: str, name: str) -> None:
        self.__module__, self._name = module, name

    def _fetch(self) -> Any:
        return getattr(__import__(self.__module__, fromlist=[self._name]), self._name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fetch(), name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._fetch()(*arguments, **keywords)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._fetch(),)


class LazyImport:
    """What `__import__` returns for such a library. Python takes the imported names from it."""

    def __init__(self, name: str, fromlist: tuple[str, ...], path: tuple[str, ...] = ()) -> None:
        self._name, self._fromlist, self._path = name, fromlist, path

    def __getattr__(self, attribute: str) -> Any:
        if self._fromlist:  # from a.b import c
            return Lazy(self._name, attribute)
        path = (*self._path, attribute)
        top, *parts = self._name.split(".")
        if tuple(parts[: len(path)]) == path:  # import a.b as c
            return LazyImport(self._name, (), path)
        import_module(self._name)
        return getattr(import_module(".".join([top, *self._path])), attribute)
