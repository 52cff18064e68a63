"""Write a few lines that train with a file's functions, for when it has no run of its own that works."""

import ast
import linecache
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_dnn.checker.statements import DEFINITIONS, Statement
from keras_dnn.checker.verdict import DRIVER
from keras_dnn.checker.vocabulary import ARGUMENTS, meaning, plain
from keras_dnn.checker.watching.made_up import BATCHES, SETTINGS, SINGLES, role
from keras_dnn.checker.watching.project import (
    Entry,
    Project,
    is_named_update,
    is_of_a_layer,
    is_product,
    methods,
    name_in,
)
from keras_dnn.checker.watching.recorder import PARAMETER_NAME, slots
from keras_dnn.checker.watching.slopes import DERIVATIVE_NAME, LOSS_NAME
from scratch_ref.notation import Array

# The stages of a step, for code that has the functions and no loop that calls them.
STAGES = {
    "initialise": r"(init|random|create|setup)\w*(param|weight|net|layer|model|zero)\w*|init(iali[sz]e)?",
    "forward": r"(l?model|feed|full|prop\w*)?(forward|fwd)(s|pass|prop\w*)?|call",
    "cost": r"(compute|calc\w*|get)?(cost|loss)(function)?",
    "backward": r"(l?model|full|prop\w*)?back(wards?)?(pass|prop\w*)?|propagate"
    r"|(compute|calc\w*|get)?grad(ient)?s?",
    "update": r"(update|apply)(net|param|weight|grad)?\w*|step",
}
RESULTS = {"initialise": "parameters", "forward": "AL", "backward": "gradients", "update": "parameters"}
GRADIENT_OF_WEIGHTS = re.compile(r"(d|grad_?|nabla_?)\w*w(eights?)?_?\d?", re.IGNORECASE)
DENSE = re.compile(r"dense|linear|affine|connected|fc|layer$", re.IGNORECASE)
ACTIVATION = re.compile(r"sigmoid|tanh|elu|softplus|swish|silu", re.IGNORECASE)
Function = ast.FunctionDef


def drivers(project: Project) -> Iterator[Entry]:
    """Each function that trains by itself, then layers put in a row, then the stages of a step."""
    nodes = {s.node.name: s.node for s in project.statements if isinstance(s.node, DEFINITIONS)}.values()
    classes = [node for node in reversed(nodes) if isinstance(node, ast.ClassDef)]
    groups = [
        (None, [node for node in nodes if isinstance(node, Function)]),
        *((c, methods(c)) for c in classes),
    ]
    for owner, group in groups:
        for function in sorted(group, key=lambda f: -len(list(project.reached(f)))):
            if project.trains(function) and stage_of(function) in (None, "update"):
                needs_setup = bool(owner) or not all(map(role, required(function)))
                for kinds in readings(function):
                    driver = Driver(project, owner, kinds)
                    yield driver.loop(setup_in(group, owner) * needs_setup, [function], updates=True)
    for dense in filter(is_dense, classes):
        yield Driver(project, None).layers(dense, classes)
    for owner, group in groups:
        stages = stages_in(group)
        if (last := stages.get("backward") or stages.get("cost")) and not (owner and is_dense(owner)):
            step = [stages[stage] for stage in ("forward", "cost", "backward", "update") if stage in stages]
            if stages.get("update") in step[1:] and stages["update"].name in called_by(last):
                step.pop()
            if "update" in stages or project.trains(last):
                yield Driver(project, owner).loop(setup_in(group, owner), step, updates=True)
                if stages.get("cost") not in (None, last):  # its arguments may be beyond guessing
                    step.remove(stages["cost"])
                    yield Driver(project, owner).loop(setup_in(group, owner), step, updates=True)
            if returns(last):
                step = [function for function in step if function in (stages.get("forward"), last)]
                yield Driver(project, owner).loop(setup_in(group, owner), step, updates=False)


def readings(function: Function) -> Iterator[dict[str, str]]:
    """What a training function's arguments are: as their names say, or else the data comes first."""
    yield {}
    names = [name for name in required(function) if role(name) not in (*SETTINGS, "sizes", "widths", "width")]
    if names and not {"X", "Y"} <= set(map(role, names)) and role(names[0]) in (None, "X", "pairs"):
        if names[1:]:
            yield dict(zip(names, "XY", strict=False))
        if role(names[0]) != "pairs":
            yield {names[0]: "data"}


class Driver:
    """Results reach the arguments of the same name or meaning. Every other argument is made up."""

    def __init__(self, project: Project, owner: ast.ClassDef | None, kinds: Mapping[str, str] = {}) -> None:
        """`kinds` says what to make up for some arguments, whatever their names."""
        self.project, self.owner = project, owner
        self.called: list[str] = []
        # The variable that holds each result, by its name and by its meaning.
        self.known = {name: made_up(kind) for name, kind in kinds.items()}

    def loop(self, setup: list[Function], step: list[Function], *, updates: bool) -> Entry:
        lines = [f"_net = {self.instance(self.owner)}"] if self.owner else []
        lines += [self.call(function, ["n", "hidden", "k"]) for function in setup]
        lines += [
            "for _ in range(100):",
            *(f"    {self.call(function, ['X', 'Y', 'rate'])}" for function in step),
        ]
        if not updates:
            kept = ["net"] if self.owner else [name for function in setup for name in returns(function)]
            lines += descent(*(", ".join(f"{n}=_{n}" for n in names) for names in (kept, returns(step[-1]))))
        inputs = [name for name in required(step[-1]) + required(step[0]) if role(name) == "X"]
        has_own_loop = updates and not step[1:] and any(role(a.arg) == "epochs" for a in step[0].args.args)
        takes_one_example = inputs and inputs[0].islower() and not has_own_loop
        return self.entry(lines, SINGLES + BATCHES if takes_one_example else BATCHES + SINGLES, updates)

    def layers(self, dense: ast.ClassDef, classes: list[ast.ClassDef]) -> Entry:
        """Two dense layers with every activation between them, under squared error."""
        between = [c for c in classes if is_activation(c, classes)]
        built = [self.built(dense, ["n", "hidden"]), *(self.built(c, []) for c in between)]
        built.append(self.built(dense, ["hidden", "k"]))
        self.called = [node.name for node in (dense, *between)]
        stages = stages_in(methods(dense))
        is_single = not any(name_in(node) in ("sum", "mean") for node in ast.walk(stages["backward"]))
        rate = ", 0.1" * (len(required(stages["backward"])) - 1)
        lines = [
            f"_layers = [{', '.join(built)}]",
            "for _ in range(100):",
            f"    _A = {made_up('X')}",
            "    for _layer in _layers:",
            f"        _A = __watch__.handed_on(_layer.{stages['forward'].name}(_A), _layer, 'output')",
            f"    _dA = _A - {made_up('Y')}",
            "    for _layer in reversed(_layers):",
            f"        _dA = _layer.{stages['backward'].name}(_dA{rate})",
            "        _dA = __watch__.handed_on(_dA, _layer, 'dinputs')",
        ]
        updates = any(map(is_named_update, self.project.reached(stages["backward"])))
        if not updates and "update" in stages and [*map(role, required(stages["update"]))] == ["rate"]:
            lines += [f"    _layers[{l}].{stages['update'].name}(0.1)" for l in (0, -1)]
            updates = True
        elif not updates:
            lines += [line for l in (0, -1) for line in descent(*[f"layer=_layers[{l}]"] * 2)]
        # What is called an error may be Y - A, and then adding it is right.
        takes_gradient = any(re.search("grad|^d(?!elta)", name) for name in required(stages["backward"])[:1])
        return self.entry(lines, SINGLES[::2] * is_single + BATCHES[:2], updates and takes_gradient)

    def entry(self, lines: list[str], layouts: list[str], updates: bool) -> Entry:
        name = f"{DRIVER} {id(self)}"
        linecache.cache[name] = (0, None, lines, name)
        statements = [Statement(node, name) for node in ast.parse("\n".join(lines)).body]
        entry = self.project.entry(self.project.statements, statements, layouts)
        return entry._replace(calls=", ".join(self.called), updates=updates)

    def instance(self, owner: ast.ClassDef) -> str:
        """The file's own object if it makes one from constants, since it may have been given layers."""
        for statement in reversed(self.project.statements):
            match statement.node:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name(owner.name), arguments)) if all(
                    isinstance(argument, ast.Constant | ast.List) for argument in arguments
                ):
                    return name
        constructor = constructor_of(owner)
        takes_list = len([name for name in required(constructor) if role(name) not in SETTINGS]) == 1
        return (
            f"{owner.name}({self.arguments(constructor, ['sizes'] if takes_list else ['n', 'hidden', 'k'])})"
        )

    def built(self, layer: ast.ClassDef, sizes: list[str]) -> str:
        """An argument that the layer calls is an activation, or its derivative."""
        names = required(constructor_of(layer))[len(sizes) :]
        stand_ins = {name: "dtanh" if DERIVATIVE_NAME.search(name) else "tanh" for name in called_by(layer)}
        return f"{layer.name}({', '.join(made_up(stand_ins.get(name, name)) for name in sizes + names)})"

    def call(self, function: Function, unnamed: list[str]) -> str:
        self.called.append(f"{self.owner.name}.{function.name}" if self.owner else function.name)
        text = f"{'_net.' if self.owner else ''}{function.name}({self.arguments(function, unnamed)})"
        names, result = returns(function), RESULTS.get(stage_of(function) or "")
        self.known |= {key: f"_{name}" for name in names for key in (name, meaning(name, ARGUMENTS)) if key}
        if result and names:
            is_whole = len(names) == 1 or (
                result != "AL" and not any(meaning(n, ARGUMENTS) == result for n in names)
            )
            alias = self.known.setdefault(result, f"_{result}" if is_whole else f"_{names[0]}")
            text = f"{alias} = {text}" if is_whole else text
        return f"{', '.join(f'_{name}' for name in names)} = {text}" if names else text

    def arguments(self, function: Function | None, unnamed: list[str]) -> str:
        """A default stands, except that data is given, and a penalty is made large enough to be seen.

        Arguments whose names say nothing are taken for the latest result, or else for those of `unnamed`
        that are not there by name.
        """
        needed = required(function)
        roles = set(map(role, needed))
        taken = roles | ({"X", "Y"} if "pairs" in roles else set()) | ({"n"} if "X" in roles else set())
        unnamed = [kind for kind in unnamed if role(kind) not in taken]
        given, latest = [], "gradients" if function and stage_of(function) == "update" else "AL"
        for name in [argument.arg for argument in function.args.args] if function else []:
            if name not in needed and (
                role(name) not in ("penalty", "X", "Y") or re.search("val|test", name)
            ):
                continue
            if name in self.known:
                value = self.known[name]
            elif role(name) == "sizes" and "arch" in name and (own := self.own_value(name, function)):
                value = own
            elif role(name) and not (role(name) == "k" and "AL" in self.known):  # `output` is no size now
                value = made_up("X" if role(name) == "pairs" and "Y" in roles else name)
            elif known := self.known.get(meaning(name, ARGUMENTS) or "") or self.known.get(latest):
                value = known
            elif own := self.own_value(name, function):
                value = own
            else:  # a count must be whole, and as a rate or a penalty 1 is no harm
                value = made_up(unnamed.pop(0)) if unnamed else "1"
            given.append(f"{name}={value}")
        return ", ".join(given)

    def own_value(self, name: str, function: Function | None) -> str | None:
        """The file's variable of that name, or an object of the class in the argument's type hint."""
        variables = sorted(set().union(*(statement.binds for statement in self.project.statements)))
        hints = (
            [name_in(a.annotation) for a in function.args.args if a.arg == name and a.annotation]
            if function
            else []
        )
        found = [v for v in variables if v.lower() == name.lower()] + [
            f"{h}()" for h in hints if h in self.project.definitions
        ]
        return name if name in found else next(iter(found), None)


def made_up(name: str) -> str:
    return f"__watch__.make_up({name!r})"


def descent(kept: str, returned: str) -> list[str]:
    return [
        f"    for _W, _dW in __watch__.paired(dict({kept}), dict({returned})):",
        "        _W -= 0.1 * _dW",
    ]


def stage_of(function: Function) -> str | None:
    """By its name, or else by what it returns."""
    gives_gradients = any(GRADIENT_OF_WEIGHTS.fullmatch(name) for name in returns(function))
    return meaning(function.name, STAGES) or ("backward" if gives_gradients else None)


def stages_in(group: list[Function]) -> dict[str | None, Function]:
    """The last function of each stage. A `__call__` or a `forward_prop_with_dropout` is a last resort."""
    return {
        stage_of(f): f
        for f in sorted(
            group, key=lambda f: (bool(meaning(f.name, STAGES)), not re.search("call|_with_", f.name))
        )
    }


def setup_in(group: list[Function], owner: ast.ClassDef | None) -> list[Function]:
    """The initialiser, unless another method sees to that."""
    called = {name for f in group if owner and f.name != "__call__" for name in called_by(f)}
    return [f for f in group if stage_of(f) == "initialise" and f.name not in {"__init__", *called}][-1:]


def constructor_of(owner: ast.ClassDef) -> Function | None:
    return next((method for method in methods(owner) if method.name == "__init__"), None)


def is_dense(node: ast.ClassDef) -> bool:
    stages = stages_in(methods(node))
    if not {"forward", "backward"} <= stages.keys():
        return False
    if not (DENSE.search(node.name) or is_one_layer(stages["forward"], stages["backward"])):
        return False
    if any(re.search("deriv|prime", m.name) and m.name not in called_by(node) for m in methods(node)):
        return False  # its caller applies the derivative
    takes = [role(name) for name in required(stages["backward"])]
    return takes[1:] in ([], ["rate"]) and any(map(is_of_a_layer, ast.walk(stages["forward"])))


def is_one_layer(forward: Function, backward: Function) -> bool:
    """One product on the way forward, and two on the way back: for the weights and for the layer below."""
    ahead, back = list(ast.walk(forward)), list(ast.walk(backward))
    products = [sum(map(is_product, nodes)) for nodes in (ahead, back)]
    has_loop = any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in ahead)
    return products == [1, 2] and not has_loop and not any(map(role, required(backward)[:1]))


def is_activation(node: ast.ClassDef, classes: list[ast.ClassDef]) -> bool:
    """Its way back must use what was kept on the way forward. If not, it serves some other protocol:
    it may be a bare derivative, or leave its derivative to the loss.
    """
    needs = required(constructor_of(node))
    if not (len(needs) == 2 and set(needs) <= called_by(node) if needs else ACTIVATION.search(node.name)):
        return False

    def attributes(owners: list[ast.ClassDef], stage: str, context: type) -> set[str]:
        nodes = (n for c in owners for m in methods(c) if stage_of(m) == stage for n in ast.walk(m))
        return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)}

    owners = [node]
    if "backward" not in map(stage_of, methods(node)):
        owners = [c for c in classes if c.name in map(name_in, node.bases)] or owners
    remembers = attributes(owners, "backward", ast.Load) & attributes([node, *owners], "forward", ast.Store)
    takes = {role(name) for m in methods(node) if stage_of(m) == "backward" for name in required(m)}
    return bool(remembers) and "Y" not in takes and not LOSS_NAME.search(node.name)


def called_by(node: ast.AST) -> set[str]:
    return {name_in(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}


def required(function: Function | None) -> list[str]:
    names = [argument.arg for argument in function.args.args if argument.arg != "self"] if function else []
    return names[: len(names) - len(function.args.defaults)] if function else []


def returns(function: Function) -> list[str]:
    """The names of what it returns last."""
    found = [node for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    value = max(found, key=lambda node: node.lineno).value if found else None
    parts = value.elts if isinstance(value, ast.Tuple) else [value] if value else []
    return [name_in(part) or f"{function.name}_{index}" for index, part in enumerate(parts)]


# What the drivers call as they run.


def handed_on(returned: Any, layer: object, attribute: str) -> Any:
    """Some layers return their result, and some keep it."""
    kept = [value for name, value in vars(layer).items() if plain(name).rstrip("s") == attribute.rstrip("s")]
    return kept[0] if returned is None and kept else returned


def paired(kept: Mapping[str, Any], returned: Mapping[str, Any]) -> Iterator[tuple[Array, Array]]:
    """Each gradient with its parameter: the one of its name, or else the only one of its shape."""
    arrays, gradients = (
        [slot for _, slot in slots(holder, (), "", ()) if isinstance(slot.value, np.ndarray | np.floating)]
        for holder in (kept, returned)
    )

    def word(name: str) -> str:
        return plain(re.split(r"[.\[]", name)[-1])

    def stem(name: str) -> str:
        return re.sub(r"grad(ient)?s?|nabla|^d", "", word(name))

    def is_gradient(name: str) -> bool:
        return stem(name) != word(name) or "grad" in name  # as `dW` is, and `grads["W"]`

    keeps_both = kept.keys() == returned.keys()  # as a layer does
    if keeps_both:
        gradients = [slot for slot in gradients if is_gradient(slot.name)]
    arrays = [slot for slot in arrays if PARAMETER_NAME.search(slot.name) and not is_gradient(slot.name)]
    for gradient in gradients:
        alike = [slot for slot in arrays if slot.value.shape == gradient.value.shape]
        named = [
            slot
            for slot in alike or arrays
            if stem(gradient.name) and word(slot.name).startswith(stem(gradient.name))
        ]
        alike = (named or alike) if alike or not gradient.value.ndim else []  # one number for all, by mistake
        is_for_parameter = not keeps_both or PARAMETER_NAME.search(stem(gradient.name))
        if len(alike) == 1 and is_for_parameter:
            yield alike[0].value, gradient.value
