from contextlib import ExitStack

import numpy  # noqa: F401 (it loads a BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from keras_dnn.threads import one_blas_thread, run_in_new_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    usual = ExitStack()
    run_in_new_thread(lambda: usual.enter_context(threadpool_limits(2, "blas")))
    yield pytest.skip("this BLAS takes no limit") if blas_threads() != {2} else None
    run_in_new_thread(usual.close)


def test_the_limit_lasts_until_the_last_of_two_overlapping_fits_ends():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
    assert blas_threads() == {2}


def test_an_interrupt_lifts_the_limit():
    with pytest.raises(KeyboardInterrupt), one_blas_thread():
        raise KeyboardInterrupt
    assert blas_threads() == {2}
