"""Green contexts: the GPU's SMs cut into parts, each with streams that run nowhere else."""

import functools
from typing import Any, NamedTuple

import cupy
from cuda.core import ContextOptions, Device, SMResourceOptions
from cuda.core._utils.cuda_utils import CUDAError

from gemmscope.core.base import Refusal
from gemmscope.core.wording import listed

# Green contexts came with CUDA 12.4, but cuGreenCtxStreamCreate only with 12.5.
_OLDEST_DRIVER_API = 12050
# cuda-core's errors carry their code only at the start of their text.
_DECLINED = ("CUDA_ERROR_INVALID_RESOURCE", "CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_NOT_SUPPORTED")


class Part(NamedTuple):
    context: Any
    sms: int
    """As the driver reports them for the context."""


def sizes() -> list[int]:
    """The SM counts that a first part can have. Raises Refusal where there are no green contexts."""
    return sorted(_cuts(()))


@functools.cache
def parts(counts: tuple[int, ...]) -> tuple[Part, ...]:
    """A part for each count, and one more for the SMs that are left, if any are.

    A partition is kept: dropping it gives back little of its 10 MiB, and making it anew takes as much again.
    """
    *earlier, wanted = counts
    done = parts(tuple(earlier)) if earlier else ()
    if earlier and len(done) == len(earlier):
        raise Refusal(f"green={wanted} cannot be granted: the streams before it take every SM")
    if done and done[-1].sms == wanted:
        return done
    cuts = _cuts(tuple(earlier))
    if wanted not in cuts:
        total = _uncut(tuple(earlier)).sm_count
        below = [size for size in sorted(cuts) if size < wanted][-1:]
        above = [size for size in sorted(cuts) if size > wanted][:1]
        nearest = [f"{size} + {total - size}" for size in below + above] or [str(total)]
        where = f"the {total} SMs that are left" if earlier else f"this GPU's {total} SMs"
        raise Refusal(f"{where} cannot be split at {wanted}; the nearest that the driver grants: {listed(nearest)}")
    contexts = [_device().create_context(ContextOptions(resources=[resource])) for resource in cuts[wanted]]
    return *done[:-1], *(Part(context, context.resources.sm.sm_count) for context in contexts)


@functools.cache
def _cuts(earlier: tuple[int, ...]) -> dict[int, tuple[Any, Any]]:
    """For each size that can be cut from what earlier parts leave, those SMs and the others."""
    resource = _uncut(earlier)
    groups, remainders = {}, {}
    for count in range(1, resource.sm_count):
        try:
            (group,), rest = resource.split(SMResourceOptions(count=count))
        except CUDAError as error:
            # A driver rounds a count up or declines it. Anything else is a fault.
            if not str(error).startswith(_DECLINED):
                raise
        else:
            if rest.sm_count:
                groups[group.sm_count], remainders[rest.sm_count] = (group, rest), (rest, group)
    if not groups and not earlier:
        raise Refusal("green contexts are unavailable: the driver grants no SM partition of this GPU")
    return remainders | groups


def _uncut(earlier: tuple[int, ...]) -> Any:
    if earlier:
        return parts(earlier)[-1].context.resources.sm
    if (supported := cupy.cuda.runtime.driverGetVersion()) < _OLDEST_DRIVER_API:
        this = f"this one supports CUDA {supported // 1000}.{supported % 1000 // 10}"
        raise Refusal(f"green contexts need driver 555 or newer, for CUDA 12.5, and {this}")
    try:
        return _device().resources.sm
    except CUDAError as error:
        if not str(error).startswith(_DECLINED):
            raise
        raise Refusal(f"green contexts are unavailable on this GPU ({error})") from None


def _device() -> Device:
    device = Device(cupy.cuda.Device().id)
    device.set_current()
    return device
