"""CuPy programs that a recorder could disturb. The argument names one, and it prints what it saw."""

import multiprocessing
import os
import signal
import sys
import threading
import time

import cupy


def multiply(times=11):
    matrix = cupy.ones((256, 256), "f4")
    for _ in range(times):
        product = matrix @ matrix
    return float(product[0, 0])


def signals():
    class Stop(BaseException):
        pass

    def stop(number, frame):
        raise Stop

    multiply()
    caught = 0
    for number in (signal.SIGINT, signal.SIGTERM) * 30:
        signal.signal(number, stop)
        try:
            threading.Timer(0.005, os.kill, (os.getpid(), number)).start()
            deadline = time.monotonic() + 5
            while time.monotonic() < deadline:
                multiply()
        except Stop:
            caught += 1
    print("caught", caught)


def joins():
    multiply()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    print("joined")


def watchdog():
    multiply()
    source = 'extern "C" __global__ void nap() { for (int i = 0; i < 5000; i++) __nanosleep(1000000); }'
    cupy.RawKernel(source, "nap")((1,), (1,), ())
    print(time.time(), flush=True)
    os._exit(3)


def pool():
    with multiprocessing.get_context("fork").Pool(2, meet, (multiprocessing.Barrier(2),)) as workers:
        print(workers.map(multiply_after_meeting, [11, 11], chunksize=1))


def meet(barrier):
    global both
    both = barrier


def multiply_after_meeting(times):
    both.wait()
    return multiply(times)


def orphan():
    """The child goes on after gemmscope has removed its folder."""
    reader, writer = os.pipe()
    if os.fork():
        os.read(reader, 1)
        return
    multiply()
    time.sleep(0.5)
    os.write(writer, b"x")
    deadline = time.monotonic() + 60
    while os.path.exists(os.environ.get("GEMMSCOPE_TRACE_FOLDER", "")) and time.monotonic() < deadline:  # noqa: PTH110
        time.sleep(0.1)
    for _ in range(5):
        multiply()
        time.sleep(0.1)
    print("outlived")


def forever():
    while True:
        multiply()


def forks():
    """Counting the GPUs starts the driver, as torch.cuda.is_available() does. Each child runs its exit handlers."""
    cupy.cuda.runtime.getDeviceCount()
    for _ in range(2):
        if not os.fork():
            sys.exit(7)
        print("child", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        multiply()


globals()[sys.argv[1]]()
