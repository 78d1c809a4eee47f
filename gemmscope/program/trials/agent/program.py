"""What the remedies need to know of the program: its models and optimizers, and what ran in its steps."""

from __future__ import annotations

import contextlib
import gc
import json
import math
from collections import Counter
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from . import dynamo, hooks, outputs, source
from .session import Session, Step

_GEMMS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::_addmm_activation")
_CONVOLUTIONS = ("aten::convolution",)
_WAITS = ("aten::_local_scalar_dense", "aten::nonzero")
# Less than this of the operands, as in a rotary embedding or a ResNet's last layer, takes no time worth a trial.
_LEAST_SHARE = 0.005
_PLAIN_VALUES = (torch.Tensor, int, float, str, type(None))


class Calls:
    """Makes the calls of models while the first steps are recorded, and notes what goes in and out."""

    def __init__(self) -> None:
        self.shapes: dict[int, set[tuple[Any, ...]]] = {}
        self.takes_objects: set[int] = set()
        self.output_types: dict[int, set[torch.dtype]] = {}
        self.returns_a_tensor: dict[int, bool] = {}

    def __call__(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        leaves = tree_leaves((args, kwargs))
        shapes = tuple(leaf.shape for leaf in leaves if isinstance(leaf, torch.Tensor) and not leaf.is_nested)
        self.shapes.setdefault(id(model), set()).add(shapes)
        if not all(isinstance(leaf, _PLAIN_VALUES) for leaf in leaves):
            self.takes_objects.add(id(model))
        output = hooks.call_unseen(model, *args, **kwargs)
        self.output_types[id(model)] = {tensor.dtype for tensor in outputs.tensors_in(output)}
        self.returns_a_tensor[id(model)] = isinstance(output, torch.Tensor)
        return output


class Program:
    def __init__(self, session: Session, usual: Step, calls: Calls) -> None:
        called = {identity for identity, _ in usual.calls}
        models = [model for identity, model in session.models.items() if identity in called]
        parts = {id(part) for model in models for part in model.modules() if part is not model}
        self.models = [model for model in models if id(model) not in parts]
        self.main_model = max(self.models, key=_weights_in, default=None)
        self.optimizers = {each: made for each, made in session.optimizers.items() if session.steps_taken[id(each)]}
        self.unfused = [each for each in self.optimizers if not any(group.get("fused") for group in each.param_groups)]
        self.resumed = [each for each in self.unfused if _step_count(each) > session.steps_taken[id(each)]]
        self.calls = calls
        # A sharded model gathers its weights in hooks that expect a backward pass after each call.
        kinds = {type(module).__name__ for model in self.models for module in model.modules()}
        self.can_rehearse = bool(self.models) and not any(kind.startswith(("FSDP", "FullySharded")) for kind in kinds)
        self.scope = source.scope_of(self.models, self.optimizers)
        self.is_compiled = dynamo.graphs_compiled() > 0
        # Read now, since a trial's settings stay on until the next trial begins.
        self.allows_tf32 = _tf32_is_on()
        self.has_fixed_shapes = all(len(calls.shapes.get(id(model), ())) == 1 for model in self.models)
        self._read_objects()
        # Without a readable profile, whatever may pay is tried.
        in_fp32 = any(weight.dtype == torch.float32 for model in self.models for weight in model.parameters())
        self.has_fp32_gemms = self.has_fp32_convolutions = in_fp32
        self.waits_in_a_model = True
        if session.profiler.path:
            with contextlib.suppress(json.JSONDecodeError):
                self._read_profile(json.loads(session.profiler.path.read_text(errors="replace"), strict=False), session)
        # These are learnt in the trials.
        self.graph_breaks: int | None = None
        """None until torch.compile has run."""
        self.gpu_is_behind = False
        """In the fastest trial so far the host launched well ahead of the GPU."""

    def name_of(self, subject: Any) -> str:
        """Empty where no variable of the script leads to it."""
        return self.scope.names.get(id(subject), "")

    def weights(self) -> list[torch.Tensor]:
        return [weight for model in self.models for weight in model.parameters() if weight.requires_grad]

    def _read_objects(self) -> None:
        wanted = (_MultiProcessingDataLoaderIter, torch.amp.GradScaler)
        found: list[Any] = [subject for subject in gc.get_objects() if issubclass(type(subject), wanted)]
        loaders = [subject for subject in found if isinstance(subject, wanted[0])]
        self.workers = max((loader._num_workers for loader in loaders), default=0)
        self.prefetched = max((loader._num_workers * loader._prefetch_factor for loader in loaders), default=0)
        self.scales_gradients = any(isinstance(subject, wanted[1]) and subject.is_enabled() for subject in found)

    def _read_profile(self, profile: dict[str, Any], session: Session) -> None:
        elements: Counter[tuple[bool, bool]] = Counter()
        self.waits_in_a_model = False
        for event in profile["traceEvents"]:
            name, details = event.get("name"), event.get("args", {})
            if name in _GEMMS + _CONVOLUTIONS and details.get("Input type"):
                size = sum(math.prod(shape) for shape in details["Input Dims"][:3])
                elements[name in _GEMMS, details["Input type"][0] == "float"] += size
            elif name in _WAITS:
                time_ns = profile.get("baseTimeNanoseconds", 0) + round(event["ts"] * 1000)
                self.waits_in_a_model |= session.profiler.ran_in_a_model(time_ns)
        least = _LEAST_SHARE * sum(elements.values())
        self.has_fp32_gemms, self.has_fp32_convolutions = elements[True, True] > least, elements[False, True] > least


def _tf32_is_on() -> bool:
    matmul = torch.backends.cuda.matmul
    # From PyTorch 2.9 on, reading the old flag raises once the new one has been set.
    return matmul.fp32_precision == "tf32" if hasattr(torch.backends, "fp32_precision") else matmul.allow_tf32


def _weights_in(model: Any) -> int:
    return sum(weight.numel() for weight in model.parameters())


def _step_count(optimizer: Any) -> float:
    return next((float(state["step"]) for state in optimizer.state.values() if "step" in state), 0)
