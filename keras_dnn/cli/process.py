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
    """Run the command line with Keras on TensorFlow, and with signals handled."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    atexit.register(gc.freeze)  # or Python spends a second collecting TensorFlow's objects on its way out
    atexit.register(join_worker_threads)
    with exit_quietly_on_signal():
        from keras_dnn.cli.commands import run

        run()


@contextmanager
def exit_quietly_on_signal() -> Iterator[None]:
    """Turn a signal into KeyboardInterrupt, then exit with status 128 plus the signal's number.

    The exception unwinds the stack, so that temporary files are removed. Where it cannot be raised safely,
    the signal is sent again a moment later.
    """
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if any(caller.f_code in LOADING_EXTENSION for caller, _ in traceback.walk_stack(frame)):
            resend()  # a compiled module that is cut short as it loads prints a traceback by itself
        elif number == signal.SIGINT or not isinstance(sys.exception(), KeyboardInterrupt):
            # A closing terminal signals twice, so only Ctrl-C may interrupt a clean-up that has begun.
            raise KeyboardInterrupt

    def resend() -> None:
        threading.Timer(0.01, _thread.interrupt_main, received[:1]).start()

    def unraisable(lost: Any) -> None:
        """Resend an interrupt that was raised in a destructor, where Python swallows exceptions."""
        if lost.exc_type is KeyboardInterrupt:
            resend()
        else:
            previous_hook(lost)

    previous_hook = sys.unraisablehook
    sys.unraisablehook = unraisable
    # A signal that is ignored, as under nohup, stays ignored.
    handled = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous_handlers = {number: signal.signal(number, stop) for number in handled}
    try:
        yield
    except BaseException:  # a library that is cut short, above all in its import, may raise anything
        if not received:
            raise
    finally:
        sys.unraisablehook = previous_hook
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
    if received:
        sys.exit(128 + received[0])


def join_worker_threads() -> None:
    """Wait for joblib's threads. After Ctrl-C, one may still be in TensorFlow and would crash the exit."""
    for thread in threading.enumerate():
        if isinstance(thread, DummyProcess):
            thread.join(timeout=5)
