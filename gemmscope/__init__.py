"""See how tensor-core and CUDA-core GEMMs really run on your GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from gemmscope.core.declaring import kernel as kernel
from gemmscope.core.declaring import workload as workload
from gemmscope.core.version import __version__ as __version__

if TYPE_CHECKING:
    from gemmscope.api import advise, compare, experts, gemm, load, modes, monitor, overlap, shapes, sweep
    from gemmscope.library.matmul import matmul
    from gemmscope.library.switch import use_hybrid
    from gemmscope.program.record.tracing import Recording

__all__ = [
    "advise",
    "compare",
    "experts",
    "gemm",
    "load",
    "matmul",
    "modes",
    "monitor",
    "overlap",
    "shapes",
    "sweep",
    "trace",
    "use_hybrid",
]
_MODULES = {"matmul": "gemmscope.library.matmul", "use_hybrid": "gemmscope.library.switch"}


def __getattr__(name: str) -> Any:
    """The functions are imported at their first use, since pandas and Plotly take a second to load."""
    if name not in __all__:
        raise AttributeError(f"module 'gemmscope' has no attribute {name!r}")
    module = importlib.import_module(_MODULES.get(name, "gemmscope.api"))
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def trace() -> "Recording":
    """Record every kernel that this process launches inside `with gemmscope.trace() as run:`.

    SASS is seen as it is loaded, from this call on. To warm up first, call this before the warm-up
    and enter its result afterwards.
    """
    from gemmscope.program.record.tracing import Recording
    from gemmscope.program.trace.spec import TraceSpec

    return Recording(TraceSpec())
