import pytest

from tests.program.record import stand_ins


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """The stand-ins without a sanitizer, which Python can load."""
    return stand_ins.built(tmp_path_factory.mktemp("plain"))
