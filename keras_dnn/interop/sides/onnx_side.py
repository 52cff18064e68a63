"""Record an ONNX graph in ONNX Runtime. It runs a node at a time, so that any tensor can be replaced."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime
from onnx import helper, numpy_helper

from keras_dnn.errors import InputError
from keras_dnn.interop.sides.base import Recording, Side, Weight, WeightGroup, one_line, to_kernel
from scratch_ref import minikeras
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.notation import Array

# For each operator with weights: Keras' name for each of its inputs, in order.
ROLES = {
    "Gemm": ("", "kernel", "bias"),
    "MatMul": ("", "kernel"),
    "Conv": ("", "kernel", "bias"),
    "ConvTranspose": ("", "kernel", "bias"),
    "BatchNormalization": ("", "gamma", "beta", "moving_mean", "moving_variance"),
    "LayerNormalization": ("", "gamma", "beta"),
    "Gather": ("embeddings",),
    "PRelu": ("", "alpha"),
}
QUIET = 4  # ONNX Runtime's log level for fatal errors only; the others reach us as exceptions


def load_onnx(path: Path) -> Any:
    """Read an ONNX file, which holds no code. ONNX refuses weights that lie outside the file's folder."""
    try:
        onnx.checker.check_model(path)
        return onnx.load(path, format="protobuf")
    except Exception as error:  # ONNX and protobuf raise many kinds
        raise InputError(f"cannot read {path} as an ONNX model: {one_line(error)}") from error


class OnnxSide(Side):
    """An ONNX model, forward only."""

    framework = "ONNX"
    rounds_constants = True  # an attribute is always float32

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        graph = model.graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in graph.initializer}
        self.inputs = [value for value in graph.input if value.name not in self.constants]
        self.batch_size = next((x.dim_value for v in self.inputs for x in v.type.tensor_type.shape.dim), None)
        self.sessions: dict[bytes, Any] = {}
        # Each node's float attributes, where a cause can try other values.
        self.settings = [
            SimpleNamespace(**{one.name: one.f for one in node.attribute if one.type == one.FLOAT})
            for node in graph.node
        ]

    def symbols(self) -> list[Symbol]:
        symbols = []
        for value in self.inputs:
            tensor = value.type.tensor_type
            shape = [size.dim_value for size in tensor.shape.dim[1:]]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            symbols.append(minikeras.Input(shape, dtype=dtype, name=value.name))
        return symbols

    def run(self, recording: Recording, inputs: list[Any]) -> Any:
        values = self.constants | {value.name: x for value, x in zip(self.inputs, inputs, strict=True)}
        for node, settings in zip(self.model.graph.node, self.settings, strict=True):
            arguments = {name: values[name] for name in names_read(node) if name in values}
            parents = recording.steps_of(list(arguments.values()))
            groups = self._groups(node, values, recording)
            name = recording.next_name(node.name or node.output[0])
            results = self._run_node(node, settings, arguments)
            for output, result in zip(filter(None, node.output), results, strict=True):
                if parents:
                    result = recording.keep(
                        result, name, node.op_type, parents, layer=settings, groups=groups
                    )
                elif node.op_type == "Identity":  # how exporters repeat a weight
                    result = values[node.input[0]]
                values[output] = result
        return [values[value.name] for value in self.model.graph.output]

    def _groups(self, node: Any, values: dict[str, Any], recording: Recording) -> list[WeightGroup]:
        """Group a node's weights. The Add after a MatMul gives its constant to that node, as the bias."""
        arguments = [values.get(name) for name in node.input]
        steps = recording.steps_of(arguments)
        constants = [x for x in arguments if x is not None and not recording.steps_of(x)]
        if node.op_type == "Add" and len(steps) == 1 and steps[0].kind == "MatMul":
            for group in steps[0].groups:
                group.weights["bias"] = Weight(self, constants[0])
        weights = {
            role: Weight(self, x)
            for role, x in zip(ROLES.get(node.op_type, ()), arguments, strict=False)
            if role and any(x is constant for constant in constants)
        }
        if "kernel" in weights:
            is_transposed = any(one.name == "transB" and one.i for one in node.attribute)
            if is_transposed or node.op_type.startswith("Conv"):
                weights["kernel"] = weights["kernel"].then(to_kernel)
        return [WeightGroup(node.name or node.output[0], weights)] if weights else []

    def _run_node(self, node: Any, settings: SimpleNamespace, arguments: dict[str, Array]) -> Any:
        """Run one node as a model of its own."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in arguments.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        single = helper.make_model(
            helper.make_graph([node], "step", inputs, outputs),
            opset_imports=self.model.opset_import,
            ir_version=self.model.ir_version,
            functions=self.model.functions,
        )
        for attribute in single.graph.node[0].attribute:
            if attribute.name in vars(settings):
                attribute.f = getattr(settings, attribute.name)
        content = single.SerializeToString()
        if content not in self.sessions:
            options = onnxruntime.SessionOptions()
            options.log_severity_level = QUIET
            options.intra_op_num_threads = 1  # or each of the many sessions would start a pool
            self.sessions[content] = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return self.sessions[content].run(None, arguments)


def names_read(node: Any) -> Iterator[str]:
    """Yield the names of a node's inputs, and of what the branches of an If or the body of a Loop read."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)
