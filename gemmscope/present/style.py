"""Colours that mean the same on every chart. They are Okabe and Ito's, which colour-blind readers tell apart."""

from collections.abc import Sequence

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import TensorUse
from gemmscope.core.registry import Kernel

BLUE, SKY, GREEN, ORANGE, VERMILION, PURPLE, YELLOW = (
    "#0072B2",
    "#56B4E9",
    "#009E73",
    "#E69F00",
    "#D55E00",
    "#CC79A7",
    "#F0E442",
)
# These read on a light and on a dark background.
GREY = "#8A8F98"
BROWN = "#8C6D31"
GRID = "rgba(138,143,152,0.22)"
HIGHLIGHT = "rgba(86,180,233,0.30)"

KERNEL_COLOURS: dict[Kernel, str] = {
    "cublas": BLUE,
    "wgmma": VERMILION,
    "mma": ORANGE,
    "wmma": PURPLE,
    "simt": GREEN,
    "hybrid": SKY,
    "naive": GREY,
}
TENSOR_COLOURS = {"yes": VERMILION, "no": GREEN, "unknown": GREY}

SYMBOLS = ("circle", "square", "triangle-up", "cross", "triangle-down", "x", "star", "hexagon", "bowtie")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


def kernel_colour(kernel: Kernel) -> str:
    return KERNEL_COLOURS.get(kernel, BROWN)


def tensor_label(use: TensorUse) -> str:
    """A legend entry that names its evidence."""
    if use.answer == "unknown":
        return "tensor-core use unknown"
    return f"{'tensor cores' if use.answer == 'yes' else 'no tensor cores'} (from the {use.source})"


def series_styles(series: Sequence[Gemm]) -> list[dict[str, dict[str, object]]]:
    """Line and marker for each series: the kernel's colour, and a dash and symbol to tell its series apart."""
    styles: list[dict[str, dict[str, object]]] = []
    for index, gemm in enumerate(series):
        rank = sum(kernel_colour(earlier.kernel) == kernel_colour(gemm.kernel) for earlier in series[:index])
        colour = kernel_colour(gemm.kernel)
        styles.append(
            {
                "line": {"color": colour, "dash": _DASHES[rank % len(_DASHES)], "width": 2},
                "marker": {"color": colour, "symbol": SYMBOLS[rank % len(SYMBOLS)], "size": 7},
            }
        )
    return styles
