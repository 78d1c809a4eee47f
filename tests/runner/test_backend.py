import pytest

from gemmscope.core.base import Fault

pytestmark = pytest.mark.toolkit

OUT_OF_MEMORY, ILLEGAL_ADDRESS = 2, 700


@pytest.mark.parametrize("call", [("conditions", 0), ("measure", 0, "gemmscope.measuring.group", None)])
def test_a_gpu_without_room_for_a_context_is_named_as_full(monkeypatch, call):
    from cupy.cuda.runtime import CUDARuntimeError

    from gemmscope.runner import backend

    def start(status):
        def fail(gpu):
            raise CUDARuntimeError(status)

        monkeypatch.setattr("cupy.cuda.Device", fail)
        getattr(backend, call[0])(*call[1:])

    with pytest.raises(Fault, match=r"memory is full\. `nvidia-smi` shows"):
        start(OUT_OF_MEMORY)
    with pytest.raises(CUDARuntimeError):
        start(ILLEGAL_ADDRESS)
