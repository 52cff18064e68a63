"""Share the cores between our own threads and those of BLAS, the library behind matrix products."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from scratch_ref import Architecture

# Multiplications in a forward pass from which BLAS threads pay off. On a smaller step they gain nothing, and
# on a busy machine they spend it waiting for each other.
LARGE_STEP = 2**26

lock = threading.Lock()
holders: set[object] = set()  # a token for each `one_blas_thread` block that is running
limit = ExitStack()  # closing it restores the number of BLAS threads


def is_large_step(arch: Architecture, batch_size: int) -> bool:
    """Tell whether a training step is large enough to gain from several BLAS threads."""
    return arch.size * batch_size >= LARGE_STEP


@lru_cache(maxsize=1)
def blas_libraries(modules_imported: int) -> ThreadpoolController:
    """Find the loaded BLAS libraries.

    The argument is only a cache key. The search takes milliseconds, so it is repeated only after an import.
    """
    return ThreadpoolController().select(user_api="blas")


def run_in_new_thread(change: Callable[[], object]) -> None:
    """Set or lift a limit from a thread that ends at once.

    While the thread that set a limit is alive, threadpoolctl lets no other thread lift it.
    """
    thread = threading.Thread(target=change)
    thread.start()
    thread.join()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block.

    The limit holds for the whole process, so the first block to enter sets it and the last to leave lifts it.
    """
    holder = object()
    try:
        with lock:
            if not holders:
                run_in_new_thread(
                    lambda: limit.enter_context(blas_libraries(len(sys.modules)).limit(limits=1))
                )
            holders.add(holder)
        yield
    finally:
        with lock:
            holders.discard(holder)
            if not holders:
                run_in_new_thread(limit.close)


def map_row_slices(work: Callable[[slice], object], rows: int, size: int) -> None:
    """Call `work` on slices of `size` rows, in parallel on all cores.

    This beats BLAS threads, which would speed up only the matrix products and leave the rest to one core.
    """
    if rows <= size:
        work(slice(rows))
        return
    with one_blas_thread(), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, rows, size))))
