import numpy as np
import pytest

import scratch_ref
from keras_dnn import assert_parity
from keras_dnn.checker.design import OUTPUT_NAMES, Design, Penalty, probes
from keras_dnn.checker.replay import formula, replay
from scratch_ref.activations import ACTIVATIONS


@pytest.mark.parametrize("task", OUTPUT_NAMES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_without_mistakes_the_replay_is_the_reference(activation, task):
    for probe in probes(Design((activation,), task), None, None):
        design = Design((activation,), task, penalty=Penalty(0.25 * probe.m))  # it is divided by m
        arch = scratch_ref.Architecture(probe.sizes, activation, task, l2=0.25)
        ours = scratch_ref.trace(arch, probe.parameters, probe.X, probe.Y)
        assert_parity(ours, replay(design, probe))
        assert all(abs(tensor).max() > 1e-6 for tensor in ours.values())  # zeros would agree with anything


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", OUTPUT_NAMES)
@pytest.mark.parametrize(("rows", "kernels"), [(False, False), (False, True), (True, False), (True, True)])
def test_the_suggested_lines_compute_the_reference_in_every_layout(activation, task, rows, kernels):
    design = Design((activation,), task, penalty=Penalty(0.25, on_biases=True), rows=rows, kernels=kernels)
    probe = probes(design, 3, None)[0]

    def laid_out(name, array):
        return array.T if (kernels if "W" in name else rows) else array

    given = probe.parameters | {"X": probe.X, "Y": probe.Y}
    values = {name: laid_out(name, array) for name, array in given.items()} | {"np": np, "m": probe.m}
    steps = [(step, l) for l in (1, 2, 3) for step in "ZA"] + [("J", 3)]
    steps += [(step, l) for l in (3, 2, 1) for step in ("dZ", "dW", "db", "dA_prev")]
    exec("\n".join(formula(step, l, 3, design) for step, l in steps), values)
    for name, tensor in replay(design, probe).items():
        np.testing.assert_allclose(values[name], laid_out(name, tensor), atol=1e-5, err_msg=name)
