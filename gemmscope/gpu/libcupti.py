"""libcupti through ctypes: cupti-python has no release that fits the CUDA 12 packages."""

import ctypes
import functools

# CUpti_ActivityKind
MEMCPY, MEMSET, CONCURRENT_KERNEL, PEER_MEMCPY = 1, 2, 10, 22
COPIES = (MEMCPY, MEMSET, PEER_MEMCPY)


class CuptiUnavailable(RuntimeError):
    """The message holds CUPTI's own name for the error."""


def path() -> str:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return str(load_nvidia_dynamic_lib("cupti").abs_path)
    except DynamicLibNotFoundError:
        raise CuptiUnavailable("libcupti was not found") from None


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(path())


def call(function: str, *arguments: object) -> None:
    if not hasattr(library(), function):
        raise CuptiUnavailable(f"this libcupti is too old to have {function}")
    if status := getattr(library(), function)(*arguments):
        raise CuptiUnavailable(f"{function} gave {name_of(status)}")


def name_of(status: int) -> str:
    name = ctypes.c_char_p()
    library().cuptiGetResultString(status, ctypes.byref(name))
    return (name.value or b"").decode() or str(status)


def version() -> int:
    """CUPTI's API version."""
    number = ctypes.c_uint32()
    call("cuptiGetVersion", ctypes.byref(number))
    return number.value


def synchronize() -> bool:
    """Wait for every GPU that this process has used, and start CUDA on no other. False after a fault on one."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuCtxSynchronize()
    sound = True
    count, flags, active, context = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    driver.cuDeviceGetCount(ctypes.byref(count))
    for device in range(count.value):
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if active.value and driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
            driver.cuCtxPushCurrent_v2(context)
            sound &= driver.cuCtxSynchronize() == 0
            driver.cuCtxPopCurrent_v2(ctypes.byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)
    return sound
