"""A learner's file and the modules beside it, as far as they are known without running them."""

import ast
from functools import cache, partial
from pathlib import Path

from keras_dnn.checker.running.instrument import instrumented
from keras_dnn.checker.running.recorder import Site
from keras_dnn.checker.running.source import Source, last_name
from keras_dnn.checker.workspace import Workspace


class Project:
    """A learner's files, read and compiled once for all runs."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.sites: list[Site] = []
        self.sources: dict[Path, Source] = {}
        self.code = cache(partial(instrumented, sites=self.sites))  # compiles a statement of a file
        self.main = self.source(workspace.script)
        self.may_train = cache(self._may_train)

    def source(self, path: Path) -> Source:
        if path not in self.sources:
            self.sources[path] = Source(path)
        return self.sources[path]

    @property
    def nodes(self) -> list[ast.AST]:
        """The syntax nodes of all files that have been read."""
        return [node for source in self.sources.values() for node in source.nodes]

    def reached_nodes(self, start: ast.AST) -> list[ast.AST]:
        """Collect the syntax nodes of some code, and of every function of a name that it uses, and so on."""
        unreached: dict[str, list[ast.AST]] = {}
        for node in self.nodes:
            if isinstance(node, ast.FunctionDef):
                unreached.setdefault(node.name, []).append(node)
        nodes = [*ast.walk(start), ast.Name("__call__")]
        for node in nodes:  # the list grows as we go
            for function in unreached.pop(last_name(node), []):
                nodes += ast.walk(function)
        return nodes

    def _may_train(self, code: ast.AST) -> bool:
        """Tell whether some code reaches both a matrix product and an update."""
        nodes = self.reached_nodes(code)
        return any(map(is_product, nodes)) and any(map(is_update, nodes))


def is_product(node: ast.AST) -> bool:
    """Tell whether a node is `@`, or names a function that multiplies matrices."""
    return isinstance(node, ast.MatMult) or last_name(node) in ("dot", "matmul", "einsum", "outer")


def is_update(node: ast.AST) -> bool:
    """Tell whether a node has the form `W -= …` or `W - rate * …`."""
    match node:
        case ast.AugAssign(_, ast.Add() | ast.Sub(), value):
            return not isinstance(value, ast.Constant)
        case ast.BinOp(ast.Name() | ast.Attribute() | ast.Subscript(), ast.Add() | ast.Sub(), ast.BinOp()):
            return True
    return False
