"""Record a PyTorch module: its submodules through hooks, and plain functions through a function mode."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from keras_dnn.interop.sides.base import (
    Keywords,
    Recording,
    Side,
    Step,
    Weight,
    WeightGroup,
    patched,
    to_kernel,
)
from keras_dnn.parity.comparison import TOLERANCES
from scratch_ref.minikeras.utils import flatten
from scratch_ref.notation import Array

# By a word in the name of a module's class or of a function: what Keras calls its `weight`, and its layout.
WEIGHT_ROLES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "linear": ("kernel", np.transpose),
    "conv": ("kernel", to_kernel),
    "norm": ("gamma", np.asarray),
    "embedding": ("embeddings", np.asarray),
    "prelu": ("alpha", np.asarray),
}
RENAMED = {"running_mean": "moving_mean", "running_var": "moving_variance"}
RECURRENT_ROLES = {
    "weight_ih": "kernel",
    "weight_hh": "recurrent_kernel",
    "bias_ih": "bias",
    "bias_hh": "recurrent_bias",
}


class TorchSide(Side):
    """A PyTorch module."""

    framework = "PyTorch"
    has_gradients = True

    def variables(self) -> list[Any]:
        return [parameter for parameter in self.model.parameters() if parameter.is_floating_point()]

    def state(self) -> list[Any]:
        return [buffer for buffer in self.model.buffers() if not nn.parameter.is_lazy(buffer)]

    def write(self, variable: Any, values: Array) -> None:
        variable.data.copy_(like(variable, values))

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def tensor(self, array: Array) -> Any:
        """Make a tensor on the model's device. Floats get the model's dtype, and integers int64."""
        template = next(iter(self.variables()), None)
        if array.dtype.name in TOLERANCES and template is not None:
            return like(template, array)
        array = array.astype(np.int64) if array.dtype.kind in "iu" else array.copy()
        return torch.as_tensor(array, device=getattr(template, "device", None))

    def input_tensor(self, array: Array, position: int) -> Any:
        tensor = self.tensor(array)
        return tensor.requires_grad_(tensor.is_floating_point())

    @contextmanager
    def tape(self) -> Iterator[None]:
        """Let every parameter have a gradient, and afterwards restore the modes and the random state."""
        with ExitStack() as undo, torch.random.fork_rng(), torch.enable_grad():
            for module in self.model.modules():
                undo.callback(setattr, module, "training", module.training)
            for parameter in self.variables():
                if not parameter.requires_grad:
                    undo.callback(parameter.requires_grad_, False)
                    parameter.requires_grad_()
            yield

    def intercept(self, tensor: Any, value: Array | None, hook: Callable[[Array], Array], key: str) -> Any:
        if value is not None or tensor.is_leaf:  # any other stays itself, for code that changes it in place
            tensor = tensor.clone()
        if value is not None:
            self.write(tensor, value)
        if tensor.requires_grad:
            tensor.register_hook(lambda g: g if g is None else like(g, hook(self.read(g))))
        return tensor

    def run(self, recording: Recording, inputs: list[Any]) -> Any:
        # A module that the user has put in eval mode inside a training model, such as a frozen one, stays so.
        if not (recording.training and self.model.training):
            self.model.train(recording.training)
        tracer = TorchTracer(self, recording)
        with ExitStack() as undo:
            for path, module in whole_layers(self.model):
                enter = module.register_forward_pre_hook(tracer.enter, with_kwargs=True)
                leave = module.register_forward_hook(partial(tracer.leave, path or type(module).__name__))
                undo.enter_context(enter)
                undo.enter_context(leave)
                rate = getattr(module, "dropout", None)  # inside attention or a recurrent layer
                if recording.training and isinstance(rate, float) and rate:
                    recording.dropout.append(rate)
                    undo.enter_context(patched(module, "dropout", 0.0))
            with tracer:
                return self._call(dict(zip(self.x, inputs, strict=True)))

    def _call(self, inputs: dict[str, Any]) -> Any:
        """Pass the inputs by name or in order, or together if `forward` takes only one argument."""
        if len(inputs) > 1:
            parameters = inspect.signature(self.model.forward).parameters
            if set(inputs) <= set(parameters):
                return self.model(**inputs)
            if [parameter.kind.name for parameter in parameters.values()] == ["POSITIONAL_OR_KEYWORD"]:
                return self.model(list(inputs.values()) if "0" in inputs else inputs)
        return self.model(*inputs.values())

    def differentiate(self, target: Any, inputs: list[Any]) -> dict[int, Array]:
        if not target.requires_grad:
            return {}
        sources = self.variables() + [x for x in inputs if x.requires_grad]
        gradients = zip(sources, torch.autograd.grad(target, sources, allow_unused=True), strict=True)
        return {id(source): self.read(g.to_dense()) for source, g in gradients if g is not None}

    def weighted_sum(self, tensor: Any, weights: Array) -> Any:
        return (tensor.cpu().double() * torch.tensor(weights.copy())).sum()

    def group(self, name: str, kind: str, tensors: dict[str, Any]) -> list[WeightGroup]:
        """Group tensors under Keras' names for them, as far as the kind of layer tells."""
        word = next((word for word in WEIGHT_ROLES if word in kind.lower()), None)
        weights = {}
        for role, tensor in tensors.items():
            if role == "weight" and word:
                weights[WEIGHT_ROLES[word][0]] = Weight(self, tensor, WEIGHT_ROLES[word][1])
            elif role == "bias" and word == "norm":
                weights["beta"] = Weight(self, tensor)
            elif tensor.is_floating_point():
                weights[RENAMED.get(role, role)] = Weight(self, tensor)
        learned = any(isinstance(tensor, nn.Parameter) for tensor in tensors.values())
        return [WeightGroup(name, weights, learned or "moving_mean" in weights)] if weights else []

    def groups(self, path: str, module: Any) -> list[WeightGroup]:
        """Group a module's weights as Keras would hold them."""
        tensors = dict(module.named_parameters()) | dict(module.named_buffers())
        if isinstance(module, nn.MultiheadAttention):
            return self._attention_groups(path, module) + self.groups(f"{path}.out_proj", module.out_proj)
        if isinstance(module, nn.RNNBase | nn.RNNCellBase):
            return self._recurrent_groups(path, module, tensors)
        stock = next(kind for kind in type(module).__mro__ if is_stock(kind))
        return self.group(path, stock.__name__, tensors)

    def _attention_groups(self, path: str, module: Any) -> list[WeightGroup]:
        """Split the one projection that PyTorch has for the queries, keys and values."""
        groups = []
        for i, part in enumerate(("query", "key", "value")):
            rows = slice(i * module.embed_dim, (i + 1) * module.embed_dim)
            if module.in_proj_weight is None:
                kernel = Weight(self, getattr(module, f"{part[0]}_proj_weight"))
            else:
                kernel = Weight(self, module.in_proj_weight, itemgetter(rows))
            weights = {"kernel": kernel.then(np.transpose)}
            if module.in_proj_bias is not None:
                weights["bias"] = Weight(self, module.in_proj_bias, itemgetter(rows))
            groups.append(WeightGroup(f"{path}.{part}", weights))
        return groups

    def _recurrent_groups(self, path: str, module: Any, tensors: dict[str, Any]) -> list[WeightGroup]:
        """Make a group for each layer and direction of a recurrent module."""

        def arrange(raw: Array) -> Array:
            if isinstance(module, nn.GRU | nn.GRUCell):  # Keras has the update gate first
                reset, update, new = np.split(raw, 3)
                raw = np.concatenate([update, reset, new])
            return raw.T

        groups: dict[str, WeightGroup] = {}
        for name, tensor in tensors.items():
            role, _, layer = name.partition("_l")
            group = groups.setdefault(layer, WeightGroup(f"{path}.l{layer}" if layer else path, {}))
            group.weights[RECURRENT_ROLES.get(role, role)] = Weight(self, tensor, arrange)
        return list(groups.values())


class TorchTracer(TorchFunctionMode):
    """Keeps the output of each whole layer, and of each function that is called outside those."""

    def __init__(self, side: TorchSide, recording: Recording) -> None:
        super().__init__()
        self.side = side
        self.recording = recording
        self.running: list[list[Step]] = []  # the parents of each layer that is being called
        named = [*side.model.named_parameters(), *side.model.named_buffers()]
        self.paths = {id(tensor): path for path, tensor in named}
        self.waiting: list[WeightGroup] = []  # weights that functions have read, but not yet used in a step

    def enter(self, module: Any, arguments: Any, options: Any) -> None:
        self.running.append(self.recording.steps_of([arguments, options]))

    def leave(self, path: str, module: Any, arguments: Any, outputs: Any) -> Any:
        if len(self.running) == 1:
            groups = self.side.groups(path, module)
            outputs = self._keep(outputs, path, type(module).__name__, self.running[0], module, groups)
        self.running.pop()
        return outputs

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        kind = getattr(function, "__name__", "function").strip("_")
        if self.recording.training and "dropout" in kind and options.get("training") and options["p"]:
            self.recording.dropout.append(options["p"])
            return arguments[0]
        if self.running:
            return function(*arguments, **options)

        parents = self.recording.steps_of([arguments, options])
        outputs = function(*arguments, **options | self.side.keywords.get(kind, {}))
        if kind == "setitem":
            outputs = arguments[0]
        if not any(map(self.side.is_tensor, flatten(outputs))):
            return outputs
        paths = {self.paths[id(x)]: x for x in flatten([arguments, options]) if id(x) in self.paths}
        tensors = {path.rpartition(".")[2]: tensor for path, tensor in paths.items()}
        self.waiting += self.side.group(next(iter(paths), ""), kind, tensors)
        if not parents:
            return outputs
        latest = next(step for step in reversed(self.recording.steps.values()) if step in parents)
        source = latest.name.rpartition("(")[2].partition(")")[0]  # the last module on the way here
        groups = self.waiting
        self.waiting = []
        settings = Keywords(**{key: x for key, x in options.items() if isinstance(x, int | float)})
        return self._keep(outputs, f"{kind}({source})", kind, parents, settings, groups)

    def _keep(self, outputs: Any, path: str, kind: str, parents: list[Step], layer: Any, groups: Any) -> Any:
        """Record each output, unless the call only hands back its input, as dropout does in eval mode."""
        name = self.recording.next_name(path)

        def keep(tensor: Any) -> Any:
            for step in self.recording.steps_of(tensor):
                if np.array_equal(step.passed_on, self.side.read(tensor)) and not groups:
                    return tensor
            return self.recording.keep(tensor, name, kind, parents, layer=layer, groups=groups)

        return tree_map(keep, outputs)


def is_stock(kind: type) -> bool:
    return kind.__module__.startswith("torch.")


def whole_layers(module: Any) -> Iterator[tuple[str, Any]]:
    """Yield the modules that count as one step each. The calls inside any other are recorded one by one."""
    for path, part in module.named_modules():
        is_composite = isinstance(part, nn.MultiheadAttention) or nn.utils.parametrize.is_parametrized(part)
        is_custom_root = not path and not is_stock(type(part))
        is_whole = is_composite or not (list(part.children()) or is_custom_root)
        if is_whole and not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
            yield path, part


def like(template: Any, values: Array) -> Any:
    """Make a tensor of the same dtype as another, on the same device."""
    if values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    return torch.tensor(values.copy(), dtype=template.dtype, device=template.device)
