"""The keys of a real call, copies and the user's matrices, each against its reference."""

import numpy as np
import pytest

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.matrices import Matrices
from gemmscope.core.stream import StreamSpec
from gemmscope.gpu.current import current
from gemmscope.measuring import group
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.questions.overlap import concurrency
from gemmscope.work import ready
from tests.conftest import require_gpu

pytestmark = pytest.mark.gpu

SIZE = "272x144x528"


@pytest.mark.parametrize(
    "call",
    [
        *(f"{dtype}:beta=1" for dtype in ("f64", "f32", "f16", "bf16", "i8", "fp8", "c64", "c128")),
        *(f"bf16:epilogue={name}" for name in ("bias", "relu", "gelu", "bias-relu", "bias-gelu")),
        *(f"f16:{key}=1" for key in ("offset", "offsetb", "offsetc")),
        *(f"{dtype}:layout={layout}:batch=2" for dtype in ("c64", "c128") for layout in ("NN", "TT")),
        *(
            f"{call}:batch=3:broadcast={shared}"
            for call in ("c64", "f16:epilogue=bias")
            for shared in ("a", "b", "both")
        ),
        *("f32:batched=yes", "bf16:batched=yes:layout=NN", "f16:batched=yes:epilogue=bias"),
        *("f32:epilogue=bias-gelu", "f32:epilogue=bias:mode=tf32", "f16:epilogue=bias:beta=-0.5:batch=3"),
        *("bf16:out=f32", "bf16:out=f32:epilogue=bias", "bf16:offset=1:epilogue=bias", "c64:mode=tf32"),
        *("bf16:workspace=0", "f32:workspace=4MiB:batch=2", "f16:workspace=1MiB:epilogue=bias", "f16:reduction=full"),
        *("fp8:fastaccum=yes", "fp8:scaling=tensor", "fp8:out=f32:epilogue=bias", "fp8:out=f16", "fp8:scaling=row"),
        *("fp8:scaling=block", "fp8:scaling=block:out=f32"),
    ],
)
def test_each_key_gives_the_reference_s_result(call):
    dtype, keys = call.split(":", 1)
    hopper_only = "scaling=row" in keys or "scaling=block" in keys
    require_gpu(at_least={"fp8": (8, 9), "bf16": (8, 0)}.get(dtype), only=(9, 0) if hopper_only else None)
    ready.keep_only(())
    assert ready.checked(Gemm.parse(f"cublas:{dtype}:{SIZE}:{keys}")).error < {"f64": 1e-14, "c128": 1e-14}.get(
        dtype, 6e-3
    )


@pytest.mark.parametrize("key", ["beta=1", "epilogue=bias", "epilogue=relu"])
@pytest.mark.gpu(at_least=(8, 0))
def test_a_call_that_ignores_its_key_is_caught(key):
    from gemmscope.work.cublas import CublasGemm
    from gemmscope.work.operands import Operands

    gemm = Gemm.parse(f"cublas:bf16:{SIZE}:{key}")
    operands = Operands(gemm)
    CublasGemm(Gemm.parse(f"cublas:bf16:{SIZE}"), operands).launch(current().stream(0))
    with pytest.raises(MeasurementError, match="wrong result"):
        operands.verify(gemm)


@pytest.mark.parametrize("kernel", ["cublas:f16", "cublas:f32", "simt:f32", "mma:f16"])
def test_a_huge_leading_dimension_is_refused_and_the_largest_allowed_is_right(kernel):
    for key in ("lda", "ldb", "ldc"):
        with pytest.raises(Refusal, match=f"{key}=2147483647 is too large"):
            ready.checked(Gemm.parse(f"{kernel}:2:{key}=2147483647"))
        ready.keep_only(())
        assert ready.checked(Gemm.parse(f"{kernel}:136:{key}={2**22}")).error < 1e-3
    ready.keep_only(())


@pytest.mark.parametrize(
    ("work", "name"),
    [
        ("h2d:8MiB", "Memcpy HtoD (pinned)"),
        # Another process on the GPU would make it miss its delay.
        pytest.param("d2h:1001B:delay=20", "Memcpy DtoH (pinned)", marks=pytest.mark.alone),
        ("h2d:8MiB:host=pageable", "Memcpy HtoD (pageable)"),
        ("d2h:8MiB:host=pageable:repeat=2", "Memcpy DtoH (pageable)"),
        ("d2d:8MiB", "Memcpy DtoD"),
        ("elementwise:8MiB", "elementwise"),
    ],
)
def test_copies_get_bars_of_their_own(work, name):
    streams = [StreamSpec.parse("cublas:f16:1024:beta=1:repeat=2"), StreamSpec.parse(work)]
    result = concurrency.measure(streams, scale=1, match=False, rounds=3)
    assert [kernel.name for kernel in result.streams[1].kernels] == [name]
    assert sum(bar.stream == 1 for bar in result.concurrent) == streams[1].repeat


def test_the_error_on_own_matrices_is_numpy_s():
    random = np.random.default_rng(1)
    a = (100 + random.standard_normal((300, 512))).astype(np.float32)
    b = random.standard_normal((512, 200))
    b = (b - b.mean(axis=0)).astype(np.float32)
    spec = ModesSpec.on_matrices(Matrices.read(a, b), "f32")
    point = group.Group(gemms=(spec.gemm, spec.gemm.replace(mode="tf32")), method=spec.method, matrices=spec.matrices)
    plain, tf32 = group.measure(point)
    assert plain.error < 1e-3 and sum(plain.accuracy.decades) == 300 * 200
    assert tf32.error > 1e-2 or current().card.capability < (8, 0)

    product = ready.checked(spec.gemm).work
    product.fill(spec.matrices)
    current().warm([ready.checked(spec.gemm).step(current().stream(0))])
    exact = a.astype(np.float64) @ b.astype(np.float64)
    deviation = np.abs(product.operands.c.get().view(np.float32).reshape(exact.shape) - exact)
    ready.keep_only(())
    assert plain.accuracy.norm == pytest.approx(np.linalg.norm(deviation) / np.linalg.norm(exact), rel=1e-4)
    assert plain.accuracy.worst == pytest.approx(deviation.max() / np.sqrt(np.mean(exact**2)), rel=1e-4)
    assert plain.accuracy.worst_at == np.unravel_index(deviation.argmax(), exact.shape)
    assert sum(plain.accuracy.decades[:4]) == pytest.approx(np.count_nonzero(deviation / np.abs(exact) >= 1e-3), abs=2)
