"""`gemmscope.use_hybrid`: PyTorch's large FP32 GEMMs run on hybrid, by replacing the CUDA kernels of its operators."""

import functools
import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import torch

from gemmscope.core.registry import Capability
from gemmscope.gpu.compiler import architecture, compile_source
from gemmscope.library import main_thread, torch_gemms
from gemmscope.library.plan import HYBRID_FASTER_ON, large_hybrid_variants

# torch.compile calls the forms with `out`.
_OPERATORS = ("mm", "bmm", "addmm", "baddbmm", "mm.out", "bmm.out", "addmm.out", "baddbmm.out", "addmm_", "baddbmm_")
# A call that only passes through Python takes a few microseconds longer, which a program of small GEMMs would feel.
# So until a first large GEMM has come, PyTorch gets its own kernels back after each look at a number of calls.
_FIRST_LOOK_CALLS, _LONGEST_LOOK_CALLS = 256, 2048
_REST_SECONDS_PER_CALL = 800e-6

_set_frame_watcher = torch._C._dynamo.eval_frame.set_eval_frame


def use_hybrid() -> "HybridInUse":
    """From now on, or inside `with`, PyTorch's FP32 mm, addmm, bmm and baddbmm run on `hybrid` where that is faster.

    That covers `@`, `Linear`, `einsum` and their backward passes, in every thread. All other calls, and all calls
    while TF32 is allowed, go to PyTorch's own kernels. The first use on a machine compiles for a few seconds.
    """
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(f"use_hybrid needs PyTorch 2.9 or newer, not {torch.__version__}. gemmscope.matmul does not")
    gpus = range(torch.cuda.device_count() if torch.version.cuda else 0)
    capabilities = {torch.cuda.get_device_capability(gpu) for gpu in gpus} & set(HYBRID_FASTER_ON)
    if not capabilities:
        warnings.warn("use_hybrid changes nothing here: it needs a GPU of compute capability 8.0 or 9.0", stacklevel=2)
    for capability in capabilities:
        _compile_kernels(capability)
    return HybridInUse(_switch if capabilities else None)


@functools.cache
def _compile_kernels(capability: Capability) -> None:
    """All at once, so that no step waits for one, and so that a shape gets the same kernel in every step and run."""
    variants, arch = large_hybrid_variants(capability), architecture(capability)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        splitting = pool.submit(compile_source, "split_f32.cu", {}, arch)
        list(pool.map(lambda variant: compile_source(variant.source, variant.defines(), arch), variants))
        splitting.result()


class HybridInUse:
    """One call of `use_hybrid`. PyTorch has its own kernels back once every one is closed."""

    def __init__(self, switch: "Switch | None") -> None:
        self._switch = switch
        if switch:
            switch.add_user()

    def close(self) -> None:
        if self._switch:
            self._switch.remove_user()
        self._switch = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Switch:
    """Offers the large calls of a backend's GEMM operators to `multiply`, which returns None for those it leaves."""

    def __init__(self, backend: str, multiply: Callable[..., Any], least_pairs: int) -> None:
        """A call is large if the elements of A times those of B come to `least_pairs`."""
        self._backend, self._multiply, self._least_pairs = backend, multiply, least_pairs
        self._lock = threading.Lock()
        self._users = 0
        self._library: Any = None
        self._ours: list[Any] = []
        self._timer: threading.Timer | None = None
        self._may_rest = False
        self._callers: set[int] = set()
        self._look_calls = self._calls_left = 0

    @property
    def is_in_place(self) -> bool:
        return self._library is not None

    def add_user(self) -> None:
        with self._lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            self._may_rest = self._may_rest or not self._users
            self._users += 1
            self._put_in_place(_FIRST_LOOK_CALLS)

    def remove_user(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._withdraw()

    def _put_in_place(self, look_calls: int) -> None:
        self._look_calls = self._calls_left = look_calls
        if self._users and not self.is_in_place:
            self._library = torch.library.Library("aten", "IMPL")
            for name in _OPERATORS:
                self._library.impl(name, self._kernel(name), self._backend, with_keyset=True, allow_override=True)

    def _withdraw(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.is_in_place:
            # One of them may be running, and has to outlive its registration.
            self._ours = [torch.library.get_kernel(f"aten::{name}", self._backend) for name in _OPERATORS]
            self._library._destroy()
            self._library = None

    def _kernel(self, name: str) -> Callable[..., Any]:
        own = torch.library.get_kernel(f"aten::{name}", self._backend).call_boxed
        multiply, least_pairs, in_place = self._multiply, self._least_pairs, name.endswith("_")
        axes = 3 if name.startswith("b") else 2

        def kernel(keys: Any, *tensors: Any, **options: Any) -> Any:
            if tensors[-1].numel() * tensors[-2].numel() >= least_pairs:
                result = multiply(axes, tensors, **options, **({"out": tensors[0]} if in_place else {}))
                if result is not None:
                    self._may_rest = False
                    return result
            if self._may_rest:
                self._callers.add(threading.get_ident())
                self._calls_left -= 1
                if self._calls_left <= 0:
                    self._rest()
            return own(keys, *tensors, **options)

        return kernel

    def _rest(self) -> None:
        # PyTorch reads its table of kernels without a lock, so no other thread may be in a GEMM while that changes.
        # So only the main thread starts and ends a rest, and only if it alone multiplies. Autograd's own threads, which
        # Python did not start, work while their caller waits.
        main = threading.main_thread().ident
        started = {thread.ident for thread in threading.enumerate() if not isinstance(thread, threading._DummyThread)}
        # The first large GEMM may fall into a rest in one run and not in the next.
        if self._callers & started != {main} or torch.are_deterministic_algorithms_enabled():
            self._calls_left = self._look_calls
        elif threading.get_ident() == main:
            with self._lock:
                self._withdraw()
                self._end_rest_later()

    def _end_rest_later(self) -> None:
        self._timer = threading.Timer(
            self._look_calls * _REST_SECONDS_PER_CALL, main_thread.call_soon, [self._end_rest]
        )
        self._timer.daemon = True
        self._timer.start()

    def _end_rest(self) -> None:
        # This interrupts the main thread anywhere: it may hold the lock, or be in code that torch.compile watches.
        watcher = _set_frame_watcher(None)
        try:
            if not self._lock.acquire(blocking=False):
                return self._end_rest_later()
            try:
                self._put_in_place(min(2 * self._look_calls, _LONGEST_LOOK_CALLS))
            finally:
                self._lock.release()
        finally:
            _set_frame_watcher(watcher)


_switch = Switch("CUDA", torch_gemms.by_hybrid, torch_gemms.LEAST_PAIRS)
