"""The names by which learners know their functions, arguments and tensors, and calls made by those names."""

import inspect
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

from keras_dnn.checker.verdict import CannotCheck

FUNCTIONS = {
    "trace": r"trace",
    "forward": r"l(model|layer|layermodel)forward(s|pass|prop|propagation)?",
    "cost": r"compute(cost|loss)",
    "backward": r"l(model|layer|layermodel)back(ward|wards|wardpass|(ward)?prop(agation)?)",
}
USUAL_NAMES = {"forward": "L_model_forward", "cost": "compute_cost", "backward": "L_model_backward"}
# Where else than in the backward pass a penalty's gradient may be added.
PENALTY_HOMES = re.compile(r"update|backward.*(reg|l2)", re.IGNORECASE)
INITIALIZER = re.compile(r"init\w*param", re.IGNORECASE)
UPDATER = re.compile(r"update_?(param|weight)", re.IGNORECASE)
TAPE_OPERATIONS = {"__add__", "__mul__", "add", "mul", "multiply"}

ARGUMENTS = {
    "X": r"x|inputs?|data|features|a0|x(train|batch)",
    "Y": r"y|y(true|train|batch|onehot)|labels?|targets?",
    "AL": r"al?|a\d|y(hat|pred)|pred(iction)?s?|probs|outputs?",
    "parameters": r"param(eter)?s?",
    "caches": r"caches?",
    "gradients": r"grad(ient)?s?",
    "m": r"m|batchsize|n(um)?(examples|samples)",
    "sizes": r"(layers?)?(dims?|sizes|dimensions)",
    "penalty": r"(l2|reg)?(la?mb?da?|lamb?)(l2|reg|val|value)?|l2(reg|penalty)?"
    r"|reg(ularization)?(strength|term|param|rate|factor|coef\w*)?|weightdecay",
    "keep": r"keep(prob|rate)s?",
    "drop": r"drop(out)?(rate|prob|p)?",
    "switch": r"(use|apply|with)\w+|batchnorm|verbose|debug|print\w*",
    "rate": r"learningrate|lr|eta",
    "output": r"(out|output|last|final|l)(layer)?act(ivation)?(fn|func|function)?",
    "activation": r"(hidden)?(layers?)?act(ivation)?s?(fn|func|function|name|type)?s?(hidden)?",
}


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()


def meaning(name: str, table: dict[str, str]) -> str | None:
    return next((key for key, pattern in table.items() if re.fullmatch(pattern, plain(name))), None)


def role_of(name: str) -> str | None:
    return meaning(name, FUNCTIONS)


def tensor_name(key: object, L: int) -> str | None:
    """Spell a key such as `dw_2`, `AL` or `cost` as the reference does."""
    if plain(key) in ("j", "cost", "loss"):
        return "J"
    if plain(key) in ("yhat", "ŷ"):
        return f"A{L}"
    match = re.fullmatch(r"(z|a|dz|da|dw|db)(\d+|l)", plain(key))
    if not match:
        return None
    kind = {"z": "Z", "a": "A", "dz": "dZ", "da": "dA", "dw": "dW", "db": "db"}[match[1]]
    return f"{kind}{L if match[2] == 'l' else int(match[2])}"


SWITCHED_OFF = {"keep": 1.0, "drop": 0.0, "switch": False, "rate": 0.1}
EMPTY = inspect.Parameter.empty


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    every = inspect.signature(function).parameters.values()
    return [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def parameter_for(role: str, function: Callable[..., Any] | None) -> inspect.Parameter | None:
    every = parameters_of(function) if function else []
    return next((p for p in every if meaning(p.name, ARGUMENTS) == role), None)


def call(
    function: Callable[..., Any], usual: tuple[str, ...], values: dict[str, Any], told: bool = False
) -> Any:
    """`usual` is the course's order of arguments, which decides where names do not.

    A default activation stands, unless the check was `told` which one to use.
    """
    every, values = parameters_of(function), SWITCHED_OFF | values
    if not every and inspect.signature(function).parameters:  # behind a decorator's *args
        return function(*(values[role] for role in usual))
    roles = [meaning(p.name, ARGUMENTS) for p in every]
    unnamed = [role for role in usual if role not in roles]
    positional, keywords = [], {}
    for index, (parameter, role) in enumerate(zip(every, roles, strict=True)):
        if role not in values and unnamed and (index < len(usual) and parameter.default is EMPTY):
            role = unnamed.pop(0)
        if role in values and (role in usual or overrides(role, parameter.default, told)):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(values[role])
            else:
                keywords[parameter.name] = values[role]
        elif parameter.default is EMPTY:
            raise CannotCheck(
                f"{name_of(function)} needs `{parameter.name}`, and check cannot tell what to pass."
            )
    if missing := [role for role in unnamed if role != "AL" or "caches" not in usual]:
        raise CannotCheck(f"{name_of(function)} does not take {' or '.join(missing)}.")
    return function(*positional, **keywords)


def overrides(role: str | None, default: Any, told: bool) -> bool:
    if default is EMPTY or role in ("parameters", "m", "sizes", "X"):
        return True
    if role in ("activation", "output"):
        return told and isinstance(default, str)
    if role == "penalty" and default is None:
        return True
    return role in ("penalty", "keep", "drop") and isinstance(default, Real)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "the function")
