"""Runs inside a traced process, and appends what CUPTI and cuBLASLt report to a file, as it comes.

Whatever it does delays the program, so records are written raw, and records.py makes sense of them later.
A traced program imports this before its own code, so it imports only the standard library.
"""

import atexit
import collections
import contextlib
import ctypes
import marshal
import os
import sys
import threading
import time
from typing import Any

from ...gpu import caller, libcupti
from . import activity_buffer, ltlogger

FOLDER_VARIABLE = "GEMMSCOPE_TRACE_FOLDER"
FROM_VARIABLE = "GEMMSCOPE_TRACE_FROM_NS"
SUFFIX = ".records"
PACKAGES = {"cupy": "CuPy", "torch": "PyTorch", "jax": "JAX"}

_BUFFER_BYTES = 2**20
_FLUSH_SECONDS = 0.2
# A little more than a trace keeps, since the first buffers may hold launches that are skipped.
_MOST_KERNELS = 1_050_000
_KINDS = (libcupti.CONCURRENT_KERNEL, *libcupti.COPIES)
_DRIVER_DOMAIN, _RUNTIME_DOMAIN, _RESOURCE_DOMAIN = 1, 2, 3
# For each API: its kind of record, its domain, and the function that turns single calls off.
_APIS = (
    (libcupti.DRIVER, _DRIVER_DOMAIN, "cuptiActivityEnableDriverApi"),
    (libcupti.RUNTIME, _RUNTIME_DOMAIN, "cuptiActivityEnableRuntimeApi"),
)
_MOST_API_CALLS = 2000
_CONTEXT_CREATED, _MODULE_LOADED, _NODE_CREATED, _NODE_CLONED = 1, 6, 13, 20
_MEM_ALLOC = 243
# CUPTI's records hold the low half of pthread_self().
_THREAD_BITS = 2**32 - 1

_Size = ctypes.POINTER(ctypes.c_size_t)
_Lend = ctypes.CFUNCTYPE(None, _Size, _Size, _Size)
_Return = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_Event = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p)


class Recorder:
    """The file is a row of marshalled tuples, each of which starts with its kind."""

    def __init__(self, folder: str, from_ns: int = 0) -> None:
        self._folder, self._from_ns = folder, from_ns
        self._callbacks = _Lend(self._lend), _Return(self._take_back), _Event(self._on_event)
        self._logger = ltlogger.Logger(self._on_log_line)
        self._subscriber = ctypes.c_void_p()
        self._file: int | None = None
        self._lent: dict[int, Any] = {}
        self._surrendered: list[Any] = []
        self._names: set[int] = set()
        self._messages: dict[bytes, int] = {}
        self._events: collections.deque[tuple[Any, ...]] = collections.deque()
        self._kernels = 0
        self._first_thread: int | None = None
        self._records_launches = False
        self._flusher: threading.Thread | None = None
        self._ended = threading.Event()
        self._start_with_cuda = False
        self.path = ""
        self.subscribed = False
        """Whether the last `watch` succeeded."""

    @property
    def started(self) -> bool:
        return self._flusher is not None

    def watch(self, *, start_with_cuda: bool = False) -> None:
        """Follow loaded code, graphs and GEMM calls. CUPTI takes one subscriber, so this fails beside a profiler."""
        self._start_with_cuda = start_with_cuda
        if not self._subscriber:
            self.subscribed = False
            libcupti.call("cuptiSubscribe", ctypes.byref(self._subscriber), self._callbacks[2], None)
            self.subscribed = True
            if start_with_cuda:
                # A kernel's record then says when it was launched. CUPTI supports this only before CUDA has started.
                libcupti.call("cuptiActivityEnableLatencyTimestamps", 1)
            for event in (_CONTEXT_CREATED, _MODULE_LOADED, _NODE_CREATED, _NODE_CLONED):
                libcupti.call("cuptiEnableCallback", 1, self._subscriber, _RESOURCE_DOMAIN, event)
            # CuPy loads cuBLAS at its first product. Creating the handle allocates, just before that product is logged.
            libcupti.call("cuptiEnableCallback", 1, self._subscriber, _DRIVER_DOMAIN, _MEM_ALLOC)
        self._attach_logger()

    def start(self) -> None:
        # PyTorch's profiler leaves CUPTI counting processor cycles. This is the clock of time.time_ns().
        clock = ctypes.CDLL("libstdc++.so.6")["_ZNSt6chrono3_V212system_clock3nowEv"]
        libcupti.call("cuptiActivityRegisterTimestampCallback", clock)
        libcupti.call("cuptiActivityRegisterCallbacks", *self._callbacks[:2])
        for kind in _KINDS:
            libcupti.call("cuptiActivityEnable", kind)
        self._kernels, self._first_thread, self._records_launches = 0, None, not self._start_with_cuda
        if self._records_launches:
            _record_launch_calls()
        self._attach_logger()
        self._write("start", os.getpid(), os.environ.get("RANK", ""), time.time_ns())
        self._ended.clear()
        self._flusher = threading.Thread(target=self._flush_until_ended, name="gemmscope-flush", daemon=True)
        self._flusher.start()

    def stop(self) -> None:
        """Leaves CUPTI free for other profilers."""
        flusher, self._flusher = self._flusher, None
        self._start_with_cuda = False
        try:
            if flusher:
                self._ended.set()
                flusher.join()
                self._finish()
        finally:
            self._logger.detach()
            if self._subscriber:
                libcupti.library().cuptiUnsubscribe(self._subscriber)
                self._subscriber.value = None

    def before_fork(self) -> None:
        """CUPTI's own thread would be missing in the child, which may yet start CUDA and would then wait for it."""
        if self._start_with_cuda and self._subscriber and not self.started:
            libcupti.library().cuptiUnsubscribe(self._subscriber)
            libcupti.library().cuptiFinalize()
            self._subscriber.value = None

    def watch_again(self) -> None:
        if self._start_with_cuda and not self._subscriber:
            # It fails in a child that cannot use CUDA anyway, since its parent has initialised the driver.
            with contextlib.suppress(libcupti.CuptiUnavailable):
                self.watch(start_with_cuda=True)

    def after_fork(self) -> None:
        """A child writes a file of its own. If its parent had started CUDA, it cannot use CUDA and must not stop it."""
        self._file = None
        if self.started:
            self._flusher, self._start_with_cuda, self._subscriber = None, False, ctypes.c_void_p()
        self.watch_again()

    def _finish(self) -> None:
        faulted = not libcupti.synchronize()
        # After a CUDA fault these may fail, and what was recorded before it is still wanted.
        cupti = libcupti.library()
        for kind in (*_KINDS, libcupti.DRIVER, libcupti.RUNTIME):
            cupti.cuptiActivityDisable(kind)
        cupti.cuptiActivityFlushAll(1)
        lost = ctypes.c_size_t()
        cupti.cuptiActivityGetNumDroppedRecords(None, 0, ctypes.byref(lost))
        self._write_events()
        self._write("software", _versions(), _gpu_uuids())
        raised = getattr(sys, "last_type", None)
        self._write("end", lost.value, bool(self._lent), faulted, raised.__name__ if raised else "")
        # Another profiler has these buffers and may still read them, so they are never freed.
        self._surrendered.extend(self._lent.values())
        self._lent.clear()

    def _flush_until_ended(self) -> None:
        """A CUDA fault or a kill loses whatever has not been written."""
        described = False
        while not self._ended.wait(_FLUSH_SECONDS):
            libcupti.flush()
            self._write_events()
            if self._kernels and not described:
                self._write("software", _versions(), _gpu_uuids())
                described = True

    def _write(self, *frame: Any) -> None:
        if self._file is None:
            self.path = f"{self._folder}/{time.time_ns()}-{os.getpid()}{SUFFIX}"
            self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        # One write each, so that the frames of two threads do not mix.
        os.write(self._file, marshal.dumps(frame, 4))

    def _write_events(self) -> None:
        if events := [self._events.popleft() for _ in range(len(self._events))]:
            self._write("events", events)

    def _attach_logger(self) -> None:
        if self._logger.attach() and self._subscriber:
            libcupti.library().cuptiEnableCallback(0, self._subscriber, _DRIVER_DOMAIN, _MEM_ALLOC)

    def _on_log_line(self, level: int, function: bytes, message: bytes) -> None:
        if level != 2 or not function.endswith(b"Matmul") or self._kernels > _MOST_KERNELS:
            return
        key = self._messages.get(message)
        if key is None:
            key = self._messages[message] = hash(message)
            self._events.append(("message", key, function + b" " + message))
        thread = threading.get_ident() & _THREAD_BITS
        if self._flusher and not self._records_launches:
            self._follow_threads(thread)
        self._events.append(("call", time.time_ns(), thread, key))

    def _follow_threads(self, thread: int) -> None:
        """Records of the launch calls are costly, and needless while the program has one thread beside the flusher."""
        if self._first_thread is None:
            self._first_thread = thread
            self._events.append(("one thread", thread))
        if thread != self._first_thread or threading.active_count() > 2:
            _record_launch_calls()
            self._records_launches = True
            self._events.append(("more threads", time.time_ns()))

    def _on_event(self, _user: int, domain: int, event: int, data: int) -> None:
        if domain == _DRIVER_DOMAIN:
            self._attach_logger()
        elif event == _CONTEXT_CREATED:
            # Not earlier: a process that only forks or starts others must stay free of CUDA and of threads.
            if self._start_with_cuda and not self.started:
                self.start()
        elif event == _MODULE_LOADED:
            self._attach_logger()
            _, size, cubin = _pointers(_pointers(data, 3)[2], 3)
            self._write("cubin", ctypes.string_at(cubin, size), caller.library())
        else:
            _, _, node, original = _pointers(_pointers(data, 3)[2], 4)
            if event == _NODE_CLONED:
                self._events.append(("clone", _node_id(node), _node_id(original)))
            else:
                self._events.append(("node", time.time_ns(), threading.get_ident() & _THREAD_BITS, _node_id(node)))

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = (ctypes.c_uint64 * (_BUFFER_BYTES // 8))()
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    def _take_back(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        buffer = self._lent.pop(address, None)
        if buffer is None or time.time_ns() < self._from_ns:
            return
        content = memoryview(buffer).cast("B")[:used]
        offsets, names = activity_buffer.index(address, content)
        if self._kernels > _MOST_KERNELS:
            self._write("dropped", len(names))
            return
        self._kernels += len(names)
        # A record only points to its kernel's name.
        new = {name: ctypes.string_at(name) for name in set(names) - self._names if name}
        self._names.update(new)
        self._write("activity", content, offsets, new)


def record_until_exit() -> None:
    ltlogger.drop_our_log_variables()
    recorder = Recorder(os.environ[FOLDER_VARIABLE], int(os.environ.get(FROM_VARIABLE, 0)))
    recorder.watch(start_with_cuda=True)
    os.register_at_fork(
        before=recorder.before_fork, after_in_parent=recorder.watch_again, after_in_child=recorder.after_fork
    )
    # Registered first, so it runs after the program's own handlers.
    atexit.register(recorder.stop)
    exit_at_once = os._exit

    def stop_and_exit(status: int) -> None:
        """multiprocessing ends its forked children this way, which runs no handler."""
        try:
            if recorder.started:
                recorder.stop()
        finally:
            exit_at_once(status)

    os._exit = stop_and_exit  # type: ignore[assignment]


def _record_launch_calls() -> None:
    """Their records tell which thread launched a kernel, and when.

    Turning single calls on gives no records in CUPTI 13.0, so all are turned on, and the others off where CUPTI can.
    """
    cupti, name = libcupti.library(), ctypes.c_char_p()
    for kind, domain, switch in _APIS:
        cupti.cuptiActivityEnable(kind)
        for call in range(1, _MOST_API_CALLS if hasattr(cupti, switch) else 0):
            known = not cupti.cuptiGetCallbackName(domain, call, ctypes.byref(name)) and name.value
            if known and not (b"Launch" in known and b"Kernel" in known):
                getattr(cupti, switch)(call, 0)


def _pointers(address: int, count: int) -> Any:
    return (ctypes.c_size_t * count).from_address(address)


def _node_id(node: int) -> int:
    number = ctypes.c_uint64()
    libcupti.library().cuptiGetGraphNodeId(ctypes.c_void_p(node), ctypes.byref(number))
    return number.value


def _gpu_uuids() -> list[str]:
    """A process may see other GPUs than gemmscope does, or in another order."""
    driver, count, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
    driver.cuDeviceGetCount(ctypes.byref(count))
    return ["" if driver.cuDeviceGetUuid_v2(uuid, index) else uuid.raw.hex() for index in range(count.value)]


def _versions() -> dict[str, str]:
    """Of what the program loaded, which need not be what gemmscope would."""
    found = {name: str(getattr(sys.modules.get(module), "__version__", "")) for module, name in PACKAGES.items()}
    with open("/proc/self/maps", errors="replace") as maps:  # noqa: PTH123
        path = next((line[line.index("/") :].strip() for line in maps if "/libcublas.so" in line), None)
    if path:
        parts = [ctypes.c_int() for _ in range(3)]
        for level, part in enumerate(parts):
            ctypes.CDLL(path).cublasGetProperty(level, ctypes.byref(part))
        found = {"cuBLAS": ".".join(str(part.value) for part in parts)} | found
    return {name: number for name, number in found.items() if number} | {"CUPTI API": str(libcupti.version())}
