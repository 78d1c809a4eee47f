"""Work for a stream that is not a GEMM: a copy, a memory-bound kernel, or a workload from the user's file."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import model_validator

from gemmscope.core.base import Refusal
from gemmscope.core.notation import Bytes, Notated, format_bytes
from gemmscope.core.registry import KERNELS, OPERATIONS, Entry, Kernel, entry_of


class Operation(Notated):
    POSITIONAL = ("kernel", "size")

    kernel: Kernel
    size: Bytes | None = None
    """Of the array that it copies or reads. A user's workload has none."""
    host: Literal["pinned", "pageable"] = "pinned"

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.kernel in KERNELS:
            raise ValueError(f"{self.kernel} is a GEMM kernel, and needs a precision and a size")
        if self.kernel in OPERATIONS and not self.size:
            raise ValueError(f"{self.kernel} needs a size above 0, as in {self.kernel}:256MiB")
        if self.kernel not in OPERATIONS and self.size is not None:
            raise ValueError(f"the workload {self.kernel} takes no size")
        if self.host != "pinned" and not self.uses_host:
            raise ValueError(f"{self.kernel} uses no host memory, so it takes no host")
        return self

    @classmethod
    def split(cls, parts: Sequence[str]) -> tuple[dict[str, Any], Sequence[str]]:
        """The positional fields of a notation's parts, and the parts that are left."""
        if parts[0] not in OPERATIONS:
            return {"kernel": parts[0]}, parts[1:]
        if len(parts) < 2 or "=" in parts[1]:
            raise Refusal(f"write it with its size, for example {parts[0]}:256MiB")
        return {"kernel": parts[0], "size": parts[1]}, parts[2:]

    def __str__(self) -> str:
        size = [format_bytes(self.size)] if self.size else []
        return ":".join([self.kernel, *size, *self.options])

    @property
    def entry(self) -> Entry:
        return entry_of(self.kernel)

    @property
    def uses_host(self) -> bool:
        return "host" in self.entry.keys

    @property
    def size_label(self) -> str:
        return format_bytes(self.size, " ") if self.size else ""

    @property
    def flop(self) -> int:
        """Arithmetic that counts towards TFLOP/s: none, or none that is known."""
        return 0

    @property
    def moved_bytes(self) -> int:
        """What GB/s counts: bytes over the host link, or read and written on the device. 0 where it is unknown."""
        return (self.size or 0) * (1 if self.uses_host else 2)

    def unlimited(self) -> Self:
        return self

    def confined(self, sms: int | None) -> Self:
        return self
