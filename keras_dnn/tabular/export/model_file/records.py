"""Convert dataclasses and named tuples to JSON and back.

Their type annotations are the schema, so a new field needs no code here.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from reprlib import repr as brief
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from keras_dnn.errors import InputError

field_types = cache(get_type_hints)


def to_json(value: Any) -> Any:
    """Convert a value to JSON's types.

    A dataclass field with `compare=False` is left out. Those are large tables, which go in the weights file.
    """
    if type(value) is str:  # a shortcut for long vocabularies
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.compare}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: to_json(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [to_json(item) for item in value]
    return value


def from_json(kind: Any, value: Any, name: str) -> Any:
    """Convert a value from JSON to the annotated type `kind`, which undoes `to_json`.

    The value comes from a file, so anything of another type is refused, in an error that gives its `name`.
    """
    if kind is float:
        if type(value) in (int, float) and abs(value) <= sys.float_info.max:  # neither NaN nor infinite
            return float(value)
    elif kind is Any or type(value) is kind:
        return value
    elif isinstance(kind, UnionType):
        for option in get_args(kind):
            with suppress(InputError):
                return from_json(option, value, name)
    elif get_origin(kind) in (tuple, Sequence) and isinstance(value, list):
        item_type = get_args(kind)[0]
        return tuple(from_json(item_type, item, name) for item in value)
    elif get_origin(kind) is dict and isinstance(value, dict):
        item_type = get_args(kind)[1]
        return {key: from_json(item_type, item, key) for key, item in value.items()}
    elif (is_dataclass(kind) or hasattr(kind, "_fields")) and isinstance(value, dict):
        types = field_types(kind)
        with suppress(KeyError, TypeError):  # a field is unknown, or missing
            return kind(**{key: from_json(types[key], item, key) for key, item in value.items()})
    raise InputError(f"it is damaged: {name} cannot be {brief(value)}.")
