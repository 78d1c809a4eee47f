import time
import tracemalloc

import pytest

from gemmscope.core.base import Refusal
from tests.program.read.writing import api_call, counts, lt_call, read, typed

STRIDES = {"strideA": 2048, "strideB": 3072}
FULL_REDUCTION = "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"
FP8 = lt_call().replace("R_16BF", "R_8F_E4M3", 2)


@pytest.mark.parametrize(
    ("record", "gemm"),
    [
        (api_call(), "f32:96x64x32"),
        (api_call("Dgemm_v2_64", trans="NT"), "f64:96x64x32:layout=TN"),
        (api_call(trans="CC"), "f32:96x64x32:layout=TT"),
        (api_call("Hgemm"), "f16:96x64x32:compute=16f"),
        (api_call(lda=40, ldb=48, ldc=72), "f32:96x64x32:lda=48:ldb=40:ldc=72"),
        (api_call("SgemmStridedBatched", batchCount=3, **STRIDES), "f32:96x64x32:batch=3"),
        (
            api_call(mode="TF32_TENSOR_OP_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"),
            "f32:96x64x32:mode=tf32",
        ),
        (api_call("SgemmStridedBatched", batchCount=3, strideA=0, strideB=3072), "f32:96x64x32:batch=3:broadcast=b"),
        (api_call("SgemmStridedBatched", batchCount=3, strideA=0, strideB=0), "f32:96x64x32:batch=3:broadcast=both"),
        (api_call("SgemmStridedBatched", batchCount=1, strideA=0, strideB=3072), "f32:96x64x32:batched=yes"),
        (lt_call(attributes="stridedBatchOffset=6144"), "bf16:96x64x32:batched=yes"),
        (
            lt_call(attributes="batchCount=5 stridedBatchOffset=6144").replace(" stridedBatchOffset=6144", "", 1),
            "bf16:96x64x32:batch=5:broadcast=b",
        ),
        (api_call("Dgemm_v2", mode="PEDANTIC_MATH"), "f64:96x64x32:mode=pedantic"),
        (api_call("GemmEx", mode="TF32_TENSOR_OP_MATH", **typed()), "bf16:96x64x32"),
        (api_call("GemmEx", **typed("8I", "32I", "32I")), "i8:96x64x32"),
        (api_call("GemmEx", **typed("32F", compute="32F_EMULATED_16BFX9")), "f32:96x64x32:compute=32f-emulated"),
        (api_call("Zgemm_v2"), "c128:96x64x32"),
        (api_call("GemmEx", **typed("16F", "32F")), "f16:96x64x32:out=f32"),
        (api_call("GemmEx", mode=f"DEFAULT_MATH | {FULL_REDUCTION}", **typed()), "bf16:96x64x32:reduction=full"),
        (api_call(B="POINTER (IN HEX:0x0x7fa435e05004)"), "f32:96x64x32:offset=1"),
        (lt_call(), "bf16:96x64x32"),
        (lt_call().replace(" ", "\xa0"), "bf16:96x64x32"),
        (lt_call().partition("]")[2], "bf16:96x64x32"),
        (lt_call().replace("beta=0", "beta=?"), "bf16:96x64x32:beta=1"),
        (lt_call().replace("B=0X7F80", "B=0X7F0002"), "bf16:96x64x32:offset=1"),
        (lt_call(operation="transa=OP_T epilogue=EPILOGUE_GELU_BIAS"), "bf16:96x64x32:epilogue=bias-gelu"),
        (lt_call(operation="transa=OP_T smCountTarget=66"), "bf16:96x64x32:sms=66"),
        (FP8.replace("scaleType", "fastAccumulationFlag=1 scaleType"), "fp8:96x64x32:fastaccum=yes"),
        (FP8.replace("scaleType", "aScalePointer=0x7f80 scaleType"), "fp8:96x64x32:scaling=tensor"),
        (
            FP8.replace("scaleType", "aScaleMode=BLK128x128_32F bScaleMode=VEC128_32F scaleType"),
            "fp8:96x64x32:scaling=block",
        ),
        (lt_call(name="TSTMatmul", a="64 32 64", b="96 32 96", operation="transb=OP_T"), "bf16:96x64x32:layout=TN"),
        (lt_call(a="32 64 40", b="32 96 48", d="64 96 72"), "bf16:96x64x32:lda=48:ldb=40:ldc=72"),
        (lt_call(attributes="batchCount=5 stridedBatchOffset=9999"), "bf16:96x64x32:batch=5"),
        (lt_call("96 32 40", "64 32 32", "96 64 64", "transb=OP_T", "order=ORDER_ROW"), "bf16:96x64x32:lda=40"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_call_becomes_its_row_major_gemm(record, gemm):
    assert counts(record * 2) == {f"cublas:{gemm}": 2}
    assert not [note for note in read(record).notes if "measured as" in note]


@pytest.mark.parametrize(
    ("record", "note"),
    [
        (api_call("SgemmBatched", batchCount=4), "A batch of pointers"),
        (lt_call(attributes="batchCount=4 batchMode=POINTER_ARRAY"), "A batch of pointers"),
        (api_call("SgemmStridedBatched", batchCount=3, strideA=4096, strideB=3072), "Batch strides are not replayed"),
        (api_call("GemmEx", **typed("8I", "32F")), "An output of CUDA_R_32F from i8 inputs"),
        (lt_call(operation="transa=OP_T epilogue=EPILOGUE_DGELU"), "EPILOGUE_DGELU is left out"),
        (api_call(), "This log misses direct cuBLASLt calls"),
    ],
    ids=range(6),
)
def test_a_replay_that_differs_from_the_call_says_so(record, note):
    assert read(record).notes[0].startswith(note)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (api_call("Dsyrk_v2"), "cublasDsyrk_v2 is not a GEMM"),
        (api_call("SgemmGroupedBatched"), "grouped GEMM"),
        (api_call(m=0), "m is 0"),
        (api_call(ldc=None), "has no ldc"),
        (api_call(ldc=8), "ldc=8 is shorter"),
        (api_call("SgemmBatched", batchCount=128).partition("28\n")[0], "has no batchCount"),
        (api_call() + "i!  m: type=int; val=5\n", "two calls are mixed"),
        (api_call("GemmEx", **typed("4F_E2M1")), "no precision here"),
        (lt_call()[:150], "cut short"),
        (lt_call(d="65 96 65"), "do not fit together"),
        (lt_call(attributes="order=ORDER_COL32"), "tiled order"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_call_that_cannot_be_replayed_is_skipped_with_its_line(record, reason):
    understood = read(lt_call() + record)
    (skipped,) = understood.skipped
    assert (skipped.line, len(understood.shapes)) == (2, 1)
    assert reason in skipped.reason


def test_other_calls_and_output_are_passed_over():
    log = "epoch 1\n" + api_call("Create_v2") + api_call() + api_call("Ssyrk_v2") * 3
    prefixed = "".join(f"[rank0]: {line}\r\n" for line in log.splitlines()).encode() + b"caf\xe9\n"
    assert counts(prefixed) == {"cublas:f32:96x64x32": 1}
    assert [skipped.times for skipped in read(prefixed).skipped] == [3]


def test_what_cublas_adds_to_a_call_that_it_passes_on_is_not_the_programs():
    calls = (lt_call(name="TSTMatmul", operation=f"transa=OP_T smCountTarget={sms}") for sms in (132, 66))
    log = "".join(calls).replace("beta=", "workSpaceSizeInBytes=4 beta=")
    assert list(counts(log)) == ["cublas:bf16:96x64x32", "cublas:bf16:96x64x32:sms=66"]


def test_a_gemv_is_a_gemm_with_one_row():
    gemv = api_call("Sgemv_v2", transa=None, transb=None, k=None, ldb=None, ldc=None, lda=64, incx=1, incy=1)
    assert counts(gemv.replace("i!  m:", "i!  trans: type=SOME TYPE; val=CUBLAS_OP_T(1)\ni!  m:")) == {
        "cublas:f32:1x96x64": 1
    }


def test_a_call_that_is_logged_twice_counts_once():
    assert counts(lt_call(level="Api") + lt_call() + lt_call(name="MatrixTransform")) == {"cublas:bf16:96x64x32": 1}
    assert counts(api_call("GemmEx", **typed()) + lt_call(name="TSTMatmul") + lt_call()) == {"cublas:bf16:96x64x32": 2}


def test_a_log_without_products_names_the_cause():
    with pytest.raises(Refusal, match="CUBLASLT_LOG_LEVEL=2"):
        read(lt_call(level="Error"))
    with pytest.raises(Refusal, match="a cuBLAS log with no GEMM"):
        read(api_call("Create_v2"))


def test_the_5001st_shape_is_refused():
    calls = [api_call(n=n) for n in range(1, 5002)]
    assert len(read("".join(calls[:-1])).shapes) == 5000
    with pytest.raises(Refusal, match="more than 5,000 distinct shapes"):
        read("".join(calls))


@pytest.mark.parametrize("record", [api_call(), lt_call()], ids=["cuBLAS", "cuBLASLt"])
def test_a_log_is_read_at_the_pace_of_100_mb_in_20_s(record):
    times = 10 * 2**20 // len(record)
    log = record.encode() * times
    started = time.process_time()
    assert list(counts(log).values()) == [times]
    assert time.process_time() - started < 2


def test_reading_a_log_takes_no_memory_in_proportion_to_it():
    log = (api_call() + lt_call()).encode() * 2000
    tracemalloc.start()
    read(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(log) / 10
