"""A dense network in Keras, proven equal to the hand-written one in `scratch_ref`.

Each name is imported on first use, so that nobody waits for a library they do not need. The names are
listed in `__init__.pyi`, where editors and type checkers read them too.
"""

import sys


def __getattr__(name: str) -> object:
    """Hand over to lazy_loader. Imported any sooner, it would load before the command can catch Ctrl-C."""
    import lazy_loader

    getter, lister, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=getter, __dir__=lister, __all__=names)
    return getattr(sys.modules[__name__], name)


def __dir__() -> object:
    return __getattr__("__all__")
