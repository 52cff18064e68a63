"""Share the cores: between threads of our own, and those inside a matrix product."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from scratch_ref import Architecture

LARGE_STEP = 2**26  # multiplications in a forward pass

lock = threading.Lock()
holders: set[object] = set()
limit = ExitStack()


def is_large(arch: Architecture, batch_size: int) -> bool:
    """Threads gain nothing on a smaller step, and on a busy machine they spend it waiting for each other."""
    return arch.size * batch_size >= LARGE_STEP


@lru_cache(maxsize=1)
def blas_libraries(modules_imported: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only once an import may have loaded another."""
    return ThreadpoolController().select(user_api="blas")


def aside(change: Callable[[], object]) -> None:
    """While the thread that set a limit lives, threadpoolctl lets no other lift it. This one ends at once."""
    thread = threading.Thread(target=change)
    thread.start()
    thread.join()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first to enter sets it and the last to leave lifts it."""
    holder = object()
    try:
        with lock:
            if not holders:
                aside(lambda: limit.enter_context(blas_libraries(len(sys.modules)).limit(limits=1)))
            holders.add(holder)
        yield
    finally:
        with lock:
            holders.discard(holder)
            if not holders:
                aside(limit.close)


def in_parts(work: Callable[[slice], object], rows: int, size: int) -> None:
    """`size` rows at a time, on all cores. Threads inside the products would leave the rest to one core."""
    if rows <= size:
        work(slice(rows))
        return
    with one_blas_thread(), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, rows, size))))
