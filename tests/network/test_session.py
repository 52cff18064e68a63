import gc
import weakref

import numpy as np

from keras_dnn.network import session as runner
from keras_dnn.network.backend import tf
from keras_dnn.network.session import BufferLayout, Runner


def accumulator():
    state = BufferLayout([tf.TensorSpec((), "int64"), tf.TensorSpec((3,), "float32")])
    inputs = BufferLayout([tf.TensorSpec((3,), "float32")])
    return Runner(lambda variables, x: variables[1].assign_add(x) * 2, state, inputs, large=True, xla=False)


def test_a_call_returns_a_new_state_and_leaves_the_old_one_alone():
    run = accumulator()
    before, buffer = run.state.zeros(), run.inputs.zeros()
    run.inputs.arrays(buffer)[0][:] = 1, 2, 3
    result, after = run(run(before, buffer)[1], buffer)
    assert (result.tolist(), run.state.arrays(after)[1].tolist()) == ([4, 8, 12], [2, 4, 6])
    assert not np.any(before)


def test_nothing_keeps_the_session_of_a_runner_that_is_let_go():
    run = accumulator()
    run(run.state.zeros(), run.inputs.zeros())
    session = weakref.ref(run.session)
    del run
    gc.collect()
    assert session() is None


def test_xla_is_missing_where_it_cannot_compile(monkeypatch):
    monkeypatch.setattr(tf, "negative", tf.strings.as_string)  # which it never can
    assert not runner.has_xla.__wrapped__(False)
