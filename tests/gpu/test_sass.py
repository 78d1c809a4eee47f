"""Real SASS of each architecture, compiled and disassembled without a GPU."""

import functools
from pathlib import Path
from types import SimpleNamespace

import pytest

from gemmscope.gpu import sass, tensor_sass

pytestmark = pytest.mark.toolkit

EXPECTED = {
    "75": {"f16": "16×8×8, FP16 inputs, FP32 accumulation", "i8": "8×8×16, S8 inputs, INT32 accumulation"},
    "80": {
        "f64": "8×8×4, FP64 inputs, FP64 accumulation",
        "tf32": "16×8×4, TF32 inputs, FP32 accumulation",
        "sparse": "16×8×16, BF16 inputs, FP32 accumulation, 2:4 sparse",
    },
    "89": {"fp8": "16×8×32, E4M3 and E5M2 inputs, FP32 accumulation"},
    "90a": {"warpgroup": "64×8×16, BF16 inputs, FP32 accumulation", "f64": "8×8×4, FP64 inputs, FP64 accumulation"},
    "100a": {"tcgen05_f16": "shape and types are set at run time, by a descriptor"},
    "120a": {"fp4": "16×8×64, E2M1 inputs, FP32 accumulation"},
}


@functools.cache
def cubin(arch, source=None):
    from cuda.core import Program, ProgramOptions

    source = source or Path(__file__).with_name("instructions.cu").read_text()
    return bytes(Program(source, "c++", ProgramOptions(arch=f"sm_{arch}")).compile("cubin").code)


@pytest.fixture
def evidence(monkeypatch, tmp_path):
    from gemmscope.gpu import cubins, evidence

    monkeypatch.setenv("GEMMSCOPE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cubins, "_by_symbol", {})
    monkeypatch.setattr(cubins, "_digests", set())
    evidence._reading.cache_clear()
    return evidence


def ran(symbol, *loaded, registers=16):
    from gemmscope.gpu import cubins, cupti

    for content in loaded:
        cubins.keep(content)
    return cupti.Record(symbol, 1, 2, 7, 1, (1, 1, 1), (32, 1, 1), registers, 0)


@pytest.mark.parametrize("arch", EXPECTED)
def test_every_family_from_turing_to_blackwell_is_known(arch):
    from gemmscope.gpu.disassembler import disassemble

    functions = disassemble(cubin(arch)).split("Function : ")[1:]
    uses = {listing.split()[0]: tensor_sass.tensor_use(sass.instructions(listing)) for listing in functions}
    assert [name for name, use in uses.items() if use.answer != "yes"] == ["half_fma"]
    assert {name: tensor_sass.explained(uses[name].instructions[0]) for name in EXPECTED[arch]} == EXPECTED[arch]


def test_the_answer_is_cached_on_disk(evidence, monkeypatch):
    record = ran("f16", cubin("75"))
    first = evidence.describe(record).tensor
    assert (str(first), first.instructions) == ("yes (from the SASS)", ("HMMA.1688.F32",))
    evidence._reading.cache_clear()
    monkeypatch.setattr(evidence, "disassemble", None)
    assert evidence.describe(record).tensor == first


def test_an_eager_loop_waits_until_no_thread_reads_sass(evidence):
    from gemmscope.gpu.cuda_gpu import CudaGpu

    record, seen = ran("f16", cubin("75")), []
    evidence.prepare([record])
    stream = SimpleNamespace(ptr=0, synchronize=lambda: None)
    CudaGpu().run_eagerly([(lambda _: seen.extend(reading.done() for reading in evidence._readings(record)), stream)])
    assert seen == [True]


def test_code_that_the_disassembler_refuses_falls_back_to_the_name(evidence):
    """As Volta's does."""
    record = ran("volta_h884gemm", b"no cubin\0.text.volta_h884gemm\0")
    assert str(evidence.describe(record).tensor) == "yes (from the name)"
    assert "cuobjdump" in evidence.why_no_sass(record)


def test_kernels_that_share_a_name_and_disagree_are_unknown(evidence):
    record = ran("f16", cubin("75"), cubin("75", 'extern "C" __global__ void f16(int* x) { *x = 1; }'))
    assert str(evidence.describe(record).tensor) == "unknown"
    assert "share one name" in evidence.why_no_sass(record)


def test_namesakes_with_other_registers_are_not_disassembled(evidence):
    wide = 'extern "C" __global__ void f16(double* x) { double v[20]; for (int i = 0; i < 20; i++) v[i] = x[i * 7];'
    wide += " for (int r = 0; r < *x; r++) for (int i = 0; i < 20; i++) v[i] *= v[19 - i];"
    wide += " for (int i = 0; i < 20; i++) x[i] = v[i]; }"
    record = ran("f16", cubin("75"), cubin("75", wide))
    assert evidence.disassemblies_for(record) == 1
    assert str(evidence.describe(record).tensor) == "yes (from the SASS)"
    assert evidence.disassemblies_for(record) == 0


def test_a_kernel_that_asserts_is_known_by_the_registers_that_it_is_given(evidence):
    """As PyTorch's casts and gathers, which run with 32."""
    asserting = cubin("90", 'extern "C" __global__ void gather(int* x) { assert(*x); }')
    assert str(evidence.describe(ran("gather", asserting, registers=32)).tensor) == "no (from the SASS)"


def test_a_namesake_with_other_registers_is_no_evidence(evidence):
    assert str(evidence.describe(ran("f16", cubin("75"), registers=200)).tensor) == "unknown"


@pytest.mark.parametrize(
    ("chip", "tracks"),
    [(b"GH100", "tensor issue fp32 fp64"), (b"GA100", "tensor issue fp32 fp64"), (b"AD102", "tensor issue fp32")],
)
def test_the_counters_fit_one_pass(chip, tracks):
    from gemmscope.gpu import counters

    assert list(counters.plan(chip).metrics) == tracks.split()


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("cuptiPmSamplingEnable gave CUPTI_ERROR_INSUFFICIENT_PRIVILEGES", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("this libcupti is too old to have cuptiPmSamplingEnable", "newer libcupti"),
        ("cuptiProfilerInitialize gave CUPTI_ERROR_UNKNOWN", "passes them through"),
    ],
)
def test_missing_counters_get_one_line_with_the_remedy(error, remedy):
    from gemmscope.gpu import counters, cupti

    line = counters.why_unavailable(cupti.CuptiUnavailable(error))
    assert remedy in line and error in line and "\n" not in line


_CALLER = r"""
__device__ __noinline__ void work(float* c, unsigned a) { BODY; }
extern "C" __global__ void caller(float* c, unsigned a) { work(c, a); printf("%u", a); }"""
_MMA = r"""asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%4},{%4},{%0,%1,%2,%3};"
    : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a))"""


@pytest.mark.parametrize(
    ("body", "apart", "answer"),
    [(_MMA, False, "yes"), (_MMA, True, "unknown"), ("*c = a", True, "no"), ("*c = a", False, "no")],
    ids=["mma", "mma apart", "plain apart", "plain"],
)
def test_a_kernel_is_not_cleared_by_its_own_code_when_a_callee_may_multiply(evidence, body, apart, answer):
    from cuda.core import Program, ProgramOptions

    from gemmscope.gpu.disassembler import disassemble

    options = ProgramOptions(arch="sm_90", relocatable_device_code=apart)
    content = bytes(Program(_CALLER.replace("BODY", body), "c++", options).compile("cubin").code)
    record = ran("caller", content, registers=sass.registers(disassemble(content, "caller")))
    assert evidence.describe(record).tensor.answer == answer
