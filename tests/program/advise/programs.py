"""Made-up programs whose kernels have the names that real ones have."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import TensorUse
from gemmscope.program.trace.spec import (
    NO_GEMM,
    Function,
    LaunchConfig,
    Origin,
    StepMark,
    Stream,
    Trace,
    TracedGemm,
    TraceSpec,
    Wait,
)
from tests.fakes import made_up
from tests.fakes.advise import time_us

_ELEMENTWISE = "at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<{}>>(int)"
ADD, ADD_BF16 = _ELEMENTWISE.format("float"), _ELEMENTWISE.format("c10::BFloat16")
BROADCAST_ADD = "at::native::elementwise_kernel<128, 4, at::native::CUDAFunctor_add<c10::BFloat16>>(int)"
CAST = "at::native::vectorized_elementwise_kernel<8, at::native::bfloat16_copy_kernel_cuda()>(int)"
INDEX = "at::native::index_elementwise_kernel<128, 4>(long)"
CAT = "at::native::CatArrayBatchedCopy<c10::BFloat16>(int)"
SOFTMAX = "at::native::softmax_warp_forward<c10::BFloat16>(int)"
FLASH = "pytorch_flash::flash_fwd_kernel<cutlass::bfloat16_t>(int)"
FOREACH = "at::native::multi_tensor_apply_kernel<at::native::BinaryOpScalarFunctor<float>>(int)"
FUSED_ADAM = "at::native::multi_tensor_apply_kernel<at::native::FusedAdamMathFunctor<float>>(int)"
CONVOLUTION = "sm90_xmma_fprop_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc_nhwc_cudnn"
TO_NHWC = "cudnn::engines_precompiled::nchwToNhwcKernel<float>(float*)"
BATCH_NORM = "cudnn::bn_fw_tr_1C11_kernel_NCHW<float>(float*)"
WAIT = ("wait", 0)


def gemm(notation, *remarks, slower=1.0):
    parsed = Gemm.parse(f"cublas:{notation}")
    return (parsed, remarks), slower * time_us(parsed)


def program(step, steps=6, *, gap_us=0.5, **card):
    """`step` is a list of (kernel or GEMM, µs), or a function of the step's number that gives one."""
    functions, gemms, rows, waits, marks, now = {}, {}, [], [], [], 10.0
    for number in range(steps):
        began = now
        for work, length_us in step(number) if callable(step) else step:
            if work == "wait":
                waits.append(Wait(0, round(1000 * (now - gap_us - 0.3)), 200, "cuStreamSynchronize", 0))
                continue
            name, index = (work, NO_GEMM) if isinstance(work, str) else ("nvjet", gemms.setdefault(work, len(gemms)))
            rows.append((functions.setdefault(name, len(functions)), round(1000 * now), round(1000 * length_us), index))
            now += length_us + gap_us
        marks.append(StepMark(0, round(1000 * began) - 10, round(1000 * (now - began))))
    shape, start_ns, duration_ns, column = zip(*rows, strict=True)
    trace = Trace(
        functions=[Function(name=name, registers=32, tensor=_tensor_use(name)) for name in functions],
        shapes=[LaunchConfig(index, (4, 1, 1), (128, 1, 1), 0) for index in functions.values()],
        streams=[Stream(0, 7)],
        shape=shape,
        stream=[0] * len(rows),
        start_ns=start_ns,
        duration_ns=duration_ns,
        gemms=[TracedGemm(gemm=it, executions=column.count(at), remarks=said) for (it, said), at in gemms.items()],
        gemm=column if gemms else (),
        origins=[Origin("aten::item", line="train.py:31")] if waits else [],
        queued_ns=[5] * len(rows),
        waits=waits,
        steps=marks,
    )
    run = made_up.run(TraceSpec(script="train.py"), [trace])
    conditions = run.conditions.model_copy(update={"card": run.conditions.card.model_copy(update=card)})
    return run.model_copy(update={"conditions": conditions})


def _tensor_use(name):
    return TensorUse(answer="yes" if name in ("nvjet", CONVOLUTION, FLASH) else "no", evidence="machine code")
