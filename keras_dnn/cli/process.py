"""Set up the command's process: its environment, its signals and its exit."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from multiprocessing.dummy import DummyProcess
from types import FrameType
from typing import Any

SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
LOADING_EXTENSION = (ExtensionFileLoader.create_module.__code__, ExtensionFileLoader.exec_module.__code__)


def run_command() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    atexit.register(gc.freeze)  # or Python spends a second collecting TensorFlow's objects on its way out
    atexit.register(await_workers)
    with stoppable():
        from keras_dnn.cli.commands import run

        run()


@contextmanager
def stoppable() -> Iterator[None]:
    """Let a signal unwind the stack, so that drafts are removed, and then end the process quietly."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if any(caller.f_code in LOADING_EXTENSION for caller, _ in traceback.walk_stack(frame)):
            resend()  # a compiled module that is cut short as it loads prints a traceback by itself
        elif number == signal.SIGINT or not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt  # a closing terminal signals twice, which must not stop the clean-up

    def resend() -> None:
        threading.Timer(0.01, _thread.interrupt_main, received[:1]).start()

    def unraisable(lost: Any) -> None:
        """An interrupt that lands in a destructor cannot leave it, so it is sent again."""
        if lost.exc_type is KeyboardInterrupt:
            resend()
        else:
            usual_hook(lost)

    usual_hook, sys.unraisablehook = sys.unraisablehook, unraisable
    heeded = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    usual = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except BaseException:  # a library that is cut short, above all in its import, may raise anything
        if not received:
            raise
    finally:
        sys.unraisablehook = usual_hook
        for number, handler in usual.items():
            signal.signal(number, handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
    if received:
        sys.exit(128 + received[0])


def await_workers() -> None:
    """After Ctrl-C or an error, joblib's threads may still be in TensorFlow, which would crash on exit."""
    for thread in threading.enumerate():
        if isinstance(thread, DummyProcess):
            thread.join(timeout=5)
