"""What all work shares in the notation NAME[:...][:key=value...]."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, ValidationError

from gemmscope.core.base import Frozen, Refusal, explain
from gemmscope.core.registry import DTYPE_SPELLINGS, KERNELS, OPERATIONS, USER, Dtype, Entry, Kernel, entry_of

LOAD_VARIABLE = "GEMMSCOPE_LOAD"
"""Names the file with the user's kernels and workloads."""

_BYTE_SIZE = TypeAdapter(ByteSize)


def _read_bytes(size: Any) -> Any:
    if not isinstance(size, str):
        return size
    # Elsewhere in the notation a bare number is a matrix's edge, so bytes need their unit.
    if re.fullmatch(r"0|\d+(\.\d+)? ?([kmgt]i?)?b", size.strip(), re.IGNORECASE):
        return int(_BYTE_SIZE.validate_python(size))
    raise ValueError(f"{size!r:.40} is not a size with its unit, such as 256MiB")


Bytes = Annotated[int, Field(ge=0, le=2**40), BeforeValidator(_read_bytes)]


def format_bytes(size: int, separator: str = "") -> str:
    """In the largest unit that keeps it exact."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size and size % scale == 0:
            return f"{size // scale}{separator}{unit}"
    return f"{size}{separator}B"


class Notated(Frozen):
    """Fields that are not positional are the notation's keys."""

    POSITIONAL: ClassVar[tuple[str, ...]] = ()

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**(self.model_dump() | changes))

    @classmethod
    def notation_keys(cls) -> list[str]:
        return list(_defaults(cls))

    def changed_keys(self) -> list[str]:
        return [key for key, default in _defaults(type(self)).items() if getattr(self, key) != default]

    @property
    def options(self) -> list[str]:
        """Each setting that differs from its default, as key=value."""
        return [f"{key}={_spell(key, getattr(self, key))}" for key in self.changed_keys()]


@functools.cache
def _defaults(kind: type[Notated]) -> dict[str, Any]:
    return {name: field.default for name, field in kind.model_fields.items() if name not in kind.POSITIONAL}


def _spell(key: str, value: object) -> str:
    if key == "workspace" and isinstance(value, int):
        return format_bytes(value)
    return "yes" if value is True else str(value).removesuffix(".0")


@contextlib.contextmanager
def parts_of(notation: str) -> Iterator[list[str]]:
    """The notation's parts. An error inside the block becomes a Refusal that quotes the notation."""
    try:
        yield [part.strip() for part in notation.lower().split(":")]
    except (Refusal, ValidationError) as error:
        raise Refusal(f"{notation!r:.80}: {explain(error)}") from None


def read_options(options: Sequence[str], keys: Sequence[str]) -> dict[str, Any]:
    fields = {}
    for option in options:
        key, _, value = (piece.strip() for piece in option.partition("="))
        if key not in keys:
            raise Refusal(f"{key!r:.40} is not a key here; the keys are {', '.join(keys)}")
        if key in fields:
            raise Refusal(f"{key} is given twice")
        fields[key] = {"layout": value.upper(), "out": DTYPE_SPELLINGS.get(value, value)}.get(key, value)
    return fields


def known_entry(kernel: Kernel) -> Entry:
    """Only the worker runs the user's file, so with one loaded it is the worker that refuses an unknown name."""
    entry = entry_of(kernel)
    if entry is USER and not os.environ.get(LOAD_VARIABLE):
        raise Refusal(
            f"there is no kernel {kernel!r:.40}. The kernels are {', '.join(KERNELS)}; a stream can also run "
            f"{', '.join(OPERATIONS)}. For one of your own, name its file with --load"
        )
    return entry


def dtype_named(name: str) -> Dtype | None:
    """In the spelling of NumPy, PyTorch, cuBLAS, rocBLAS or CUTLASS."""
    return DTYPE_SPELLINGS.get(re.sub(r"^(.*\.|c10::|(cuda_)?r_|cuda_|__(nv_)?)|_r$|[\s_'<>-]", "", name.lower()))


def precision(name: str) -> Dtype:
    dtype = dtype_named(name)
    if dtype is None:
        raise Refusal(f"the precision {name!r:.40} is none of {', '.join(get_args(Dtype))}")
    return dtype
