"""What kind of work a kernel does: by its library routine or operator where there is one, and otherwise by its name."""

import functools
import re
from typing import Literal, NamedTuple, get_args

from gemmscope.core.kernel import CopyKind
from gemmscope.program.trace.gemm_calls import looks_like_a_gemm
from gemmscope.program.trace.spec import Function, Origin

Kind = Literal[
    "gemm",
    "attention",
    "convolution",
    "solver",
    "normalization",
    "elementwise",
    "cast_and_copy",
    "optimizer",
    "communication",
    "transfer",
    "other",
    "idle",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
PRODUCTS: tuple[Kind, ...] = ("gemm", "attention", "convolution", "solver")
"""Those that tensor cores can run."""


class Class(NamedTuple):
    kind: Kind
    detail: str = ""


_Rules = list[tuple[re.Pattern[str], Class]]


def _rules(*rules: tuple[str, Kind, str], flags: int = re.IGNORECASE) -> _Rules:
    return [(re.compile(pattern, flags), Class(kind, detail)) for pattern, kind, detail in rules]


_LAPACK = _rules(
    (r"getr[fsi]|gesv(?!d)|laswp|ipiv|pivot|linalg_(lu|solve(?!_tri)|inv|s?l?o?g?det)", "solver", "lu"),
    (r"potr[fsi]|posv|cholesky", "solver", "cholesky"),
    (r"tr[st][mv]|trtri|solve_triangular|triangular_solve", "solver", "triangular"),
    (r"(sy|he)(ev|gv|trd)|geev|ste(dc|qr)|laed\d|latrd|(or|un)[mg]tr|linalg_eig", "solver", "eigenvalues"),
    (r"gesvd|gebrd|linalg_svd", "solver", "svd"),
    (r"geqr|(or|un)[mg]qr|larf|gels|linalg_(qr|lstsq|householder)", "solver", "qr"),
    (r"cusolver|^cuSOLVER$|^MAGMA$|^magma_|linalg_(ldl|pinv)", "solver", ""),
    # These few letters would turn up across the words of a name such as cacheEvict.
    flags=re.NOFLAG,
)
_NORMALIZATIONS = _rules(
    (r"batch_?norm|\bbn_[fb]w|bn_(fwd|bwd)", "normalization", "batch_norm"),
    (r"layer_?norm|rms_?norm|\bln_[fb]wd|GammaBeta|RowwiseMoments", "normalization", "layer_norm"),
    (r"(group|instance|weight)_?norm|ComputeInternalGradients", "normalization", ""),
    (r"softmax", "normalization", "softmax"),
)
# These kernels are what they are under any operator.
_UNMISTAKABLE = _rules(
    (r"[nr]ccl|nvshmem|deep_ep|cross_device_reduce|multimem_all|_shot_all_?reduce", "communication", ""),
    (r"nchwToNhwc|nhwcToNchw|nhwcAddPadding|tensorTransform|batched_transpose", "cast_and_copy", "layout_conversion"),
    (r"cusparse|rocsparse|spmm|spmv", "other", "sparse"),
)
_OPERATORS = [
    *_rules(
        (r"^(c10d|nccl|symm_mem)|record_param_comms|_c10d_functional", "communication", ""),
        (r"^aten::.*(attention|sdpa)|flash_?attn|flex_attention", "attention", ""),
        (r"^aten::.*conv(olution|\dd|_)", "convolution", ""),
        (r"^aten::.*grouped_mm", "gemm", "grouped"),
        (r"^aten::(\w*mm(_|_v2|_activation)?|(add)?mv_?|v?dot|_?(cudnn_)?rnn\w*)$", "gemm", ""),
        (r"^aten::_?fft", "other", "fft"),
        (r"^aten::(copy_|_to_copy|clone|cat|contiguous|_foreach_copy_|_chunk_cat)$", "cast_and_copy", "copy"),
    ),
    *_LAPACK,
    *_NORMALIZATIONS,
    *_rules((r"^aten::", "elementwise", "")),
]
_NAMES = [
    *_rules(
        (r"multi_tensor_apply.*(Fused|Adam|Sgd|LAMB)|fused_(adam|sgd)|kOptimizer", "optimizer", "fused"),
        (r"LpNorm|L2Norm|BinaryOpScalarTensorFunctor", "optimizer", "clipping"),
        (r"multi_tensor_apply", "optimizer", "foreach"),
        (r"flash|fmha|sdpa|attention|attn|compute_dot_do_o|convert_dq_to|fusion::rearrange", "attention", ""),
        (
            r"fprop|dgrad|wgrad|convol|conv[123]d|conv_depthwise|winograd|_[sh]\d*cudnn_|im2col|col2im",
            "convolution",
            "",
        ),
    ),
    *_LAPACK[:-1],
    *_NORMALIZATIONS,
]
_AFTER_GEMMS = _rules(
    (
        r"^Cijk_|GemmUniversal|sy(r2?k|m[mv])|he(r2?k|m[mv])|trm[mv]|^(wg|w)?mma_|^(simt|hybrid)_|^(split|survey)_f32|_dot(_|$)",
        "gemm",
        "",
    ),
    (r"fft", "other", "fft"),
    (r"(float|half|bfloat)\d*_copy_kernel|convert|\bcast|_cast|quantize", "cast_and_copy", "cast"),
    (r"copy|transpose|permute|concatenate|memcpy|memset", "cast_and_copy", "copy"),
    (
        r"elementwise|reduce|reduction|at::native|^cupy|cub::|thrust::|fusion|^wrapped_|pool|index|gather|scatter|"
        r"embedding|sort|scan|topk|dropout|axpy|scal_|nrm2|fill|rand|gen_sequenced|[sg]elu|silu|rotary|rope",
        "elementwise",
        "",
    ),
)
# Inductor names a kernel for the operators whose results it reads too, so a pointwise kernel may have `bmm` in it.
_INDUCTOR = re.compile(r"triton_(poi|red|per|for|spl|mix|unk)_(?:fused_?)?(.*?)_?\d*$")
_ONLY_MOVES = re.compile(r"(_*(to_copy|copy|clone|cat|t|transpose|permute|(unsafe_)?view|expand|slice|(un)?squeeze))+")
_TENSOR_CORES = re.compile(r"nvjet|gmma|flash_(fwd|bwd)_(?!dot|conv)|flash::|fmha_cutlass[FB]_b?f16|GemmUniversal")


@functools.lru_cache(maxsize=2**16)
def of_kernel(function: Function, origin: Origin, routine: str = "", has_shape: bool = False) -> Class:
    """`has_shape` says that a GEMM call is known to have launched it."""
    if found := _first(_UNMISTAKABLE, function.name.partition("<")[0]):
        return found
    by_name = _by_name(function, has_shape)
    if origin.phase == "optimizer":
        return Class("optimizer", _optimizer_detail(origin, by_name))
    if origin.operator.startswith("aten::_foreach_") and origin.operator != "aten::_foreach_copy_":
        return Class("optimizer", "clipping" if re.search("norm|mul_", origin.operator) else "foreach")
    by_operator = None if origin.operator.startswith("triton_") else _first(_OPERATORS, origin.operator)
    if by_operator == Class("cast_and_copy", "copy") and len(set(re.findall(r"(?:^|, )(\w+)", origin.inputs))) > 1:
        return Class("cast_and_copy", "cast")
    if routine == "cuDNN" and by_name.kind in ("gemm", "other"):
        by_name = Class("convolution")
    of_routine = _first(_LAPACK, routine)
    # A library's name says less than an operator's or a kernel's.
    known = [found for found in (of_routine, by_operator, by_name) if found and found.kind == "solver" and found.detail]
    return known[0] if of_routine and known else of_routine or by_operator or by_name


def of_copy(kind: CopyKind) -> Class:
    return Class("cast_and_copy" if kind in ("d2d", "memset") else "transfer", kind)


def tensor_answer(function: Function, kind: Kind) -> str:
    """Where the SASS was not read, the kind of work and the kernel's family say more than its name alone."""
    if function.tensor.answer != "unknown":
        return function.tensor.answer
    if _TENSOR_CORES.search(function.name):
        return "yes"
    is_plain = kind not in (*PRODUCTS, "other", "optimizer") or re.search("at::native|cudnn::", function.name)
    return "no" if is_plain else "unknown"


def _by_name(function: Function, has_shape: bool) -> Class:
    name = function.name
    if compiled := _INDUCTOR.match(name):
        return _of_inductor(*compiled.groups())
    if has_shape:
        return Class("gemm")
    # Template arguments of a GEMM hold any word, while those of PyTorch's kernels say what they do.
    found = _first(_NAMES, name if re.search("at::native|^cutlass|^_Z", name) else name.partition("<")[0])
    if found or function.library == "cuSOLVER":
        return found or Class("solver")
    if looks_like_a_gemm(name.replace("fbgemm", "")) and "elementwise" not in name:
        return Class("gemm", "grouped" if re.search("Group(ed|Problem)", name) else "")
    return _first(_AFTER_GEMMS, name) or Class("convolution" if function.library == "cuDNN" else "other")


def _of_inductor(family: str, operators: str) -> Class:
    if family == "for":
        return Class("optimizer", "compiled")
    if _ONLY_MOVES.fullmatch(operators):
        return Class("cast_and_copy", "compiled")
    normalizes = re.search(r"(batch|layer|group|rms)_norm|rsqrt|softmax", operators)
    return Class("normalization" if normalizes and family != "poi" else "elementwise", "compiled")


def _optimizer_detail(origin: Origin, by_name: Class) -> str:
    if "_fused_" in origin.operator or by_name.detail == "compiled":
        return "compiled" if by_name.detail == "compiled" else "fused"
    return "foreach" if "_foreach_" in origin.operator else by_name.detail if by_name.kind == "optimizer" else ""


def _first(rules: _Rules, text: str) -> Class | None:
    return next((found for pattern, found in rules if pattern.search(text)), None)
