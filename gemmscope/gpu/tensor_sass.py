"""What a kernel's SASS says about its use of tensor cores."""

import re
from collections.abc import Sequence

from gemmscope.core.kernel import TensorUse
from gemmscope.gpu import sass

_EXCERPT_LINES = 6
_FIRST_TYPES = {"D": "FP64", "H": "FP16", "I": "INT8", "B": "1-bit", "Q": "FP8", "O": "FP4"}
_INPUT_TYPE = re.compile(r"BF16|TF32|E\dM\d|[SU][48]")
# mma.sync's shapes are printed without separators.
_PACKED_SHAPE = re.compile(r"(16|8)(8)(\d+)")


def tensor_use(code: Sequence[sass.Instruction]) -> TensorUse:
    opcodes = sass.tensor_opcodes(code)
    work = set(sass.arithmetic(code))
    loop = sass.inner_loop(code)
    in_loop = not work.isdisjoint(loop)
    return TensorUse(
        answer="yes" if opcodes else "no",
        evidence="machine code",
        instructions=opcodes,
        excerpt=_excerpt(loop if in_loop else code, work),
        loop_length=len(loop) * in_loop,
    )


def agreed(uses: Sequence[TensorUse]) -> TensorUse | None:
    """What holds for all of several kernels that share a name, when it is not known which one ran."""
    if len(set(uses)) == 1:
        return uses[0]
    if len({use.answer for use in uses}) != 1:
        return None
    shared = tuple(opcode for opcode in uses[0].instructions if all(opcode in use.instructions for use in uses))
    return TensorUse(answer=uses[0].answer, evidence="machine code", instructions=shared)


def explained(opcode: str) -> str:
    """A tensor opcode's shape and types, such as `16×8×16, BF16 inputs, FP32 accumulation`."""
    mnemonic, *modifiers = opcode.split(".")
    if mnemonic.startswith("UTC"):
        return "shape and types are set at run time, by a descriptor"
    shapes = (
        _PACKED_SHAPE.fullmatch(modifier) or re.fullmatch(r"(\d+)x(\d+)x(\d+)", modifier) for modifier in modifiers
    )
    shape = ["×".join(match.groups()) for match in shapes if match]
    # A and B come first; a third type is that of a block's scale.
    inputs = dict.fromkeys([modifier for modifier in modifiers if _INPUT_TYPE.fullmatch(modifier)][:2])
    accumulator = {"D": "FP64", "I": "INT32", "B": "INT32"}.get(mnemonic[0], "FP32" if "F32" in modifiers else "FP16")
    types = " and ".join(inputs) or _FIRST_TYPES.get(mnemonic[0], "unknown")
    sparse = ["2:4 sparse"] if "SP" in modifiers else []
    return ", ".join([*shape, f"{types} inputs", f"{accumulator} accumulation", *sparse])


def _excerpt(code: Sequence[sass.Instruction], work: set[sass.Instruction]) -> tuple[str, ...]:
    """The earliest lines that start with arithmetic and hold the most of it."""
    windows = (code[first : first + _EXCERPT_LINES] for first, instruction in enumerate(code) if instruction in work)
    return tuple(map(str, max(windows, key=lambda lines: len(work.intersection(lines)), default=())))
