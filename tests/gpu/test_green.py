from types import SimpleNamespace

import pytest

from gemmscope.core.base import Refusal

pytestmark = pytest.mark.toolkit


@pytest.fixture
def sizes(monkeypatch):
    """`green.sizes` with this driver, which answers every split with this error."""
    import cupy

    from gemmscope.gpu import green

    def call(driver, error):
        def split(_):
            raise green.CUDAError(error)

        device = SimpleNamespace(resources=SimpleNamespace(sm=SimpleNamespace(sm_count=16, split=split)))
        monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: driver)
        monkeypatch.setattr(green, "_device", lambda: device)
        green._cuts.cache_clear()
        return green.sizes()

    return call


def test_driver_550_is_refused_before_anything_is_made(sizes):
    with pytest.raises(Refusal, match=r"CUDA 12\.5, and this one supports CUDA 12\.4"):
        sizes(12040, "")


def test_a_declined_split_is_a_refusal_and_a_fault_is_not(sizes):
    with pytest.raises(Refusal, match="grants no SM partition"):
        sizes(12050, "CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION: no such split")
    with pytest.raises(Exception, match="ILLEGAL_ADDRESS") as fault:
        sizes(12050, "CUDA_ERROR_ILLEGAL_ADDRESS: a kernel faulted")
    assert not isinstance(fault.value, Refusal)
