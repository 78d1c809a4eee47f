"""How PyTorch calls cuDNN."""

from collections.abc import Iterator

from gemmscope.core.wording import duration, listed
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program, named, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import Measured

_LEAST_CONVERSIONS, _LEAST_SLOW = 0.02, 0.15


class ChannelsLast(Remedy):
    key = "channels_last"

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        work = program.work
        conversions = work[work["detail"] == "layout_conversion"]
        conversions_us = float(conversions["us"].sum())
        if program.framework == "JAX" or conversions_us < _LEAST_CONVERSIONS * program.step_us:
            return
        norms = work[(work["detail"] == "batch_norm") & ~named(work, "nhwc|channels_last|triton")]
        norms_us = float(norms["us"].sum())
        why = (
            "The tensor cores' convolutions take NHWC, so cuDNN converts each NCHW tensor there and back, which takes "
            f"{duration(conversions_us)}."
        )
        if norms_us:
            why += f" Batch norm takes {duration(norms_us)}, and has faster kernels for NHWC, most of all in 16 bits."
        yield Change(
            self.key,
            "use channels_last",
            why,
            "A .view() of a convolution's output may have to become .reshape().",
            program.advice_for(
                PyTorch="model.to(memory_format=torch.channels_last), or channels_last_3d for Conv3d.",
                other="Keep the tensors in NHWC.",
            ),
            where=places(conversions),
            at_stake_us=conversions_us + norms_us,
            cause=listed(["layout conversions", *(["batch norm in NCHW"] if norms_us else [])]),
            rank_us=conversions_us + 0.4 * norms_us,
        )


class CudnnBenchmark(Remedy):
    key = "cudnn_benchmark"

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        rows = program.of_kind("convolution")
        # PyTorch has its own depthwise kernels, among which cuDNN does not choose.
        slow = rows[(rows["answer"] == "no") & ~named(rows, "at::native")]
        slow_us, steps = float(slow["us"].sum()), program.account.steps
        if (
            program.framework == "PyTorch"
            and steps.repeats
            and steps.fixed
            and slow_us >= _LEAST_SLOW * program.step_us
        ):
            yield Change(
                self.key,
                "let cuDNN time its algorithms",
                "These convolutions run on the CUDA cores. Unless it is told to time them, cuDNN picks by a heuristic.",
                "The first step is slower, as is each one with new sizes.",
                "torch.backends.cudnn.benchmark = True, if it is not set already.",
                where=places(slow),
                at_stake_us=slow_us,
                cause="convolutions on the CUDA cores",
                rank_us=0.1 * slow_us,
            )
