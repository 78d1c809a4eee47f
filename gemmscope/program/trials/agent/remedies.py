"""The remedies that can be switched on in a running program. Each does just what its lines do in the script."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from . import device
from .program import Program

_NO_MODEL = "the step calls no module outside compiled code"


class Remedy:
    key: str
    title: str
    lowers_precision = False
    compiles = False
    warm_up_steps = 2

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        """Why it is not worth a trial beside those that were kept. Empty if it is."""
        raise NotImplementedError

    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError

    def lines(self, program: Program) -> list[str]:
        raise NotImplementedError


class Tf32(Remedy):
    key, title, lowers_precision = "tf32", "TF32", True

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if not program.has_fp32_gemms:
            return "the step has no FP32 GEMMs to speak of"
        if device.is_before_ampere():
            return "this GPU is older than Ampere"
        return "TF32 is on already" if program.allows_tf32 else ""

    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> contextlib.AbstractContextManager[None]:
        return _setting(torch.backends.cuda.matmul, "allow_tf32", True)

    def lines(self, program: Program) -> list[str]:
        return ["torch.backends.cuda.matmul.allow_tf32 = True"]


class Hybrid(Remedy):
    key, title = "hybrid", "hybrid FP32 GEMMs"

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if obstacle := TF32.obstacle(program, kept):
            return obstacle
        if device.TYPE != "cuda" or not all(map(importlib.util.find_spec, ("gemmscope", "cupy"))):
            return "it needs gemmscope and its CUDA packages in the program's environment"
        return ""

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        with importlib.import_module("gemmscope").use_hybrid():
            yield

    def lines(self, program: Program) -> list[str]:
        return ["import gemmscope", "gemmscope.use_hybrid()"]


class Bf16(Remedy):
    key, title, lowers_precision = "bf16", "bf16 autocast", True

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if not (program.has_fp32_gemms or program.has_fp32_convolutions):
            return "the step's GEMMs and convolutions are not in FP32"
        if device.is_before_ampere():
            return "this GPU is older than Ampere"
        return "" if program.models else _NO_MODEL

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for model in program.models:
                stack.enter_context(_wrapping(model, torch.autocast(device.TYPE, torch.bfloat16)))
                if _returns_fp32(program, model):
                    stack.enter_context(model.register_forward_hook(_outputs_to_fp32))
            yield

    def lines(self, program: Program) -> list[str]:
        lines = []
        for model in program.models:
            name = _name_of_model(program, model)
            lines.append(f'{name}.forward = torch.autocast("{device.TYPE}", torch.bfloat16)({name}.forward)')
            if not _returns_fp32(program, model):
                continue
            if program.calls.returns_a_tensor[id(model)]:
                lines.append(f"{name}.register_forward_hook(lambda _, args, out: out.float())")
            else:
                lines += [
                    "from torch.utils._pytree import tree_map_only",
                    "to_fp32 = lambda t: t.float() if t.dtype == torch.bfloat16 else t",
                    f"{name}.register_forward_hook(lambda _, args, out: tree_map_only(torch.Tensor, to_fp32, out))",
                ]
        return lines


class ChannelsLast(Remedy):
    key = title = "channels_last"

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        formats = _layouts(program)
        if not formats:
            return "the model has no 2D or 3D convolutions"
        weights = [(weight, layout) for model, layout in formats for weight in _filters(model)]
        done = all(weight.is_contiguous(memory_format=getattr(torch, layout)) for weight, layout in weights)
        return "the convolutions' weights have that layout already" if done else ""

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        strides = [
            (tensor, tensor.stride())
            for model, _ in _layouts(program)
            for tensor in (*model.parameters(), *model.buffers())
            if tensor.dim() in (4, 5)
        ]
        try:
            with torch.inference_mode(False):
                for model, layout in _layouts(program):
                    model.to(memory_format=getattr(torch, layout))
                _match_state_to_weights(program, [tensor for tensor, _ in strides])
            yield
        finally:
            with torch.inference_mode(False):
                for tensor, stride in strides:
                    tensor.data = tensor.new_empty_strided(tensor.shape, stride).copy_(tensor.data)
                _match_state_to_weights(program, [tensor for tensor, _ in strides])

    def lines(self, program: Program) -> list[str]:
        layouts = _layouts(program)
        return [f"{_name_of_model(program, model)}.to(memory_format=torch.{layout})" for model, layout in layouts]


class CudnnBenchmark(Remedy):
    key, title = "cudnn_benchmark", "cudnn.benchmark"

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if device.TYPE != "cuda" or not any(_filters(model, nn.modules.conv._ConvNd) for model in program.models):
            return "the model has no convolutions on the GPU"
        if torch.backends.cudnn.benchmark:
            return "it is on already"
        if not program.has_fixed_shapes:
            return "the shapes change between calls, and each new one would be tuned again"
        if program.has_fp32_convolutions and BF16 not in kept:
            return "PyTorch keeps the algorithms that it has chosen for FP32, so only a new run can show the effect"
        return ""

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        cudnn = torch.backends.cudnn
        # PyTorch tunes only a convolution that it has not seen. This flag is part of its key, and no matter in 16 bits.
        in_16_bits = BF16 in beside or not program.has_fp32_convolutions
        with _setting(cudnn, "benchmark", True), _setting(cudnn, "allow_tf32", cudnn.allow_tf32 != in_16_bits):
            yield

    def lines(self, program: Program) -> list[str]:
        return ["torch.backends.cudnn.benchmark = True"]


class FusedOptimizer(Remedy):
    key, title = "fused_optimizer", "a fused optimizer"

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if not program.optimizers:
            return "the step has no optimizer"
        return "" if self._optimizers(program) else "the optimizer is fused already, or has no fused form"

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        optimizers = self._optimizers(program)
        before = [(group, group["fused"], group["foreach"]) for each in optimizers for group in each.param_groups]
        try:
            for group, _, _ in before:
                group.update(fused=True, foreach=False)
            _place_step_counts(optimizers)
            yield
        finally:
            for group, fused, foreach in before:
                group.update(fused=fused, foreach=foreach)
            _place_step_counts(optimizers)

    def lines(self, program: Program) -> list[str]:
        lines = []
        for optimizer in self._optimizers(program):
            kind, place = type(optimizer).__name__, program.optimizers[optimizer].place
            if name := program.name_of(optimizer):
                lines += [
                    f"for param_group in {name}.param_groups: param_group.update(fused=True, foreach=False)",
                    f"{name}.load_state_dict({name}.state_dict())  # moves the loaded step counts to the GPU",
                ][: 2 if optimizer in program.resumed else 1]
            else:
                lines.append(f"# Pass fused=True to {kind}" + (f" (see {place})" if place else ""))
        return lines

    def _optimizers(self, program: Program) -> list[Any]:
        is_sparse = any(getattr(part, "sparse", None) is True for model in program.models for part in model.modules())
        return [optimizer for optimizer in program.unfused if _can_fuse(optimizer) and not is_sparse]


class Compile(Remedy):
    key, title, compiles = "compile", "torch.compile", True
    mode: str | None = None

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if program.is_compiled:
            return "the program compiles already"
        return "" if program.models else _NO_MODEL

    @contextlib.contextmanager
    def switched_on(self, program: Program, beside: Sequence[Remedy]) -> Iterator[None]:
        config = importlib.import_module("torch._functorch.config")
        with contextlib.ExitStack() as stack:
            # The backward pass is otherwise compiled on autograd's thread, where the time limit cannot reach it.
            if hasattr(config, "force_non_lazy_backward_lowering"):
                stack.enter_context(_setting(config, "force_non_lazy_backward_lowering", True))
            for model in program.models:
                stack.enter_context(_wrapping(model, torch.compile(mode=self.mode)))
            yield

    def lines(self, program: Program) -> list[str]:
        mode = f', mode="{self.mode}"' if self.mode else ""
        names = [_name_of_model(program, model) for model in program.models]
        return [f"{name}.forward = torch.compile({name}.forward{mode})" for name in names]


class CudaGraphs(Compile):
    """It takes the place of plain compiling."""

    key, title, mode = "cuda_graphs", "torch.compile with CUDA graphs", "reduce-overhead"
    # One step runs eagerly and one is captured.
    warm_up_steps = 4

    def obstacle(self, program: Program, kept: Sequence[Remedy]) -> str:
        if program.gpu_is_behind or device.TYPE != "cuda":
            return "the GPU does not wait for launches"
        if not program.has_fixed_shapes or any(id(model) in program.calls.takes_objects for model in program.models):
            return "the model's inputs change in shape, or hold an object such as a cache"
        if obstacle := super().obstacle(program, kept):
            return obstacle
        if program.graph_breaks is None:
            return "they need torch.compile, which failed"
        return "the model waits for the GPU" if program.waits_in_a_model and program.graph_breaks else ""


TF32, HYBRID, BF16, COMPILE, CUDA_GRAPHS = Tf32(), Hybrid(), Bf16(), Compile(), CudaGraphs()
CHANNELS_LAST, CUDNN_BENCHMARK, FUSED_OPTIMIZER = ChannelsLast(), CudnnBenchmark(), FusedOptimizer()
# The order of switching on, and of the lines: autocast wraps the compiled function.
LAYERS = (CHANNELS_LAST, FUSED_OPTIMIZER, TF32, HYBRID, COMPILE, CUDA_GRAPHS, BF16, CUDNN_BENCHMARK)


@contextlib.contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def _wrapping(model: Any, decorate: Callable[[Any], Any]) -> Iterator[None]:
    own = vars(model).get("forward")
    vars(model)["forward"] = decorate(model.forward)
    try:
        yield
    finally:
        del vars(model)["forward"]
        if own:
            vars(model)["forward"] = own


def _name_of_model(program: Program, model: Any) -> str:
    return program.name_of(model) or f"your_{type(model).__name__}"


def _returns_fp32(program: Program, model: Any) -> bool:
    """The loss, or whatever else the script does with the outputs, then still gets FP32."""
    types = program.calls.output_types.get(id(model), set())
    return torch.float32 in types and torch.bfloat16 not in types


def _outputs_to_fp32(module: Any, args: Any, output: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda part: part.float() if part.dtype == torch.bfloat16 else part, output)


def _filters(model: Any, kinds: Any = (nn.Conv2d, nn.ConvTranspose2d, nn.Conv3d, nn.ConvTranspose3d)) -> list[Any]:
    return [module.weight for module in model.modules() if isinstance(module, kinds)]


def _layouts(program: Program) -> list[tuple[Any, str]]:
    ranks = [(model, {weight.dim() for weight in _filters(model)}) for model in program.models]
    return [(model, "channels_last" if 4 in dims else "channels_last_3d") for model, dims in ranks if dims]


def _match_state_to_weights(program: Program, weights: Sequence[torch.Tensor]) -> None:
    """The optimizers' fast paths need a weight, its gradient and its moments in one layout."""
    for weight in weights:
        if weight.is_leaf and weight.grad is not None:
            weight.grad.data = torch.empty_like(weight).copy_(weight.grad.data)
        for optimizer in program.optimizers:
            state = optimizer.state.get(weight, {})
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.shape == weight.shape:
                    state[name] = torch.empty_like(weight, dtype=value.dtype, device=value.device).copy_(value)


def _can_fuse(optimizer: Any) -> bool:
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
        return False
    groups = optimizer.param_groups
    weights = [weight for group in groups for weight in group["params"]]
    return all("fused" in group and not group["differentiable"] for group in groups) and all(
        weight.device.type == device.TYPE and weight.is_floating_point() for weight in weights
    )


def _place_step_counts(optimizers: Sequence[Any]) -> None:
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            for weight in group["params"]:
                state = optimizer.state.get(weight, {})
                if "step" in state:
                    on_gpu = group["fused"] or group.get("capturable")
                    state["step"] = state["step"].to(weight.device if on_gpu else "cpu", torch.float32)
