"""What a kernel's name says, which is the weakest evidence of tensor-core use."""

import re

from gemmscope.core.kernel import TensorUse

_TENSOR = re.compile(r"^(wg|w)?mma_|tensorop|tensor\d+x|warpgroupsize|[a-z](884|1688|16816|8816|16832)(gemm|cudnn)")
_CUDA_CORES = re.compile(
    r"simt|ffma|dfma|gemv|splitKreduce|gemmSN_|gemmk1_kernel"
    # cuBLAS's older kernels name a tensor instruction's shape where they use one.
    r"|^(maxwell|volta|turing|ampere)_(fp16_)?g?[sdczh](gemm|cudnn)_"
)
_NOISE = re.compile(
    r"\(anonymous namespace\)::|at::native::|^std::enable_if<.*?>::type "
    # The casts in template arguments.
    r"|(?<=[< ])\([\w: ]+\)(?=-?\d)"
    # What cuBLAS's long names say beyond their types, layout, tile and instruction.
    r"|tilesize|_stage\d+|_warp(group)?size[\dx]+|_align[a-c]\d+|_execute\w*?_kernel__5x_\w+"
)


def tensor_use_by_name(name: str) -> TensorUse:
    if _CUDA_CORES.search(name):
        return TensorUse(answer="no", evidence="name")
    if _TENSOR.search(name):
        return TensorUse(answer="yes", evidence="name")
    return TensorUse()


def short_name(name: str, width: int = 60) -> str:
    """A kernel's name without its arguments, wrappers and common endings, cut to `width` characters."""
    if name.startswith("_Z"):
        name = "::".join(_identifiers(name))
    wrapped = re.match(r"cutlass::\w+<([\w:]+)>", name)
    name = wrapped[1] if wrapped else _NOISE.sub("", name).split("(")[0]
    # Names of one family differ at the end, in their tiles and layouts, as often as at the start.
    tail = (width - 1) // 2
    return name if len(name) <= width else f"{name[: width - 1 - tail]}…{name[len(name) - tail :]}"


def _identifiers(symbol: str) -> list[str]:
    """The first words of a symbol that the demangler refused, as it does those over 1,024 characters."""
    words: list[str] = []
    rest = symbol
    while len(words) < 5 and (length := re.search(r"(?<![STi\d])[1-9]\d{0,3}(?=[A-Za-z_])", rest)):
        end = length.end() + int(length[0])
        words.append(rest[length.end() : end])
        rest = rest[end:]
    return words or [symbol]
