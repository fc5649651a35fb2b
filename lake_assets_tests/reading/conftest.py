import pytest

from lake_assets.reading import limits
from lake_assets.reading.blocks.small_inputs import SmallInputs


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a file of a few hundred bytes take the path of a large one."""
    monkeypatch.setattr(SmallInputs, "take", lambda self, source: False)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 128)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 128)
    monkeypatch.setattr(limits, "PIECE_BYTES", 128)
    monkeypatch.setattr(limits, "SMALL_FILE_BYTES", 128)


@pytest.fixture(params=["small", "large"])
def either_path(request):
    if request.param == "large":
        request.getfixturevalue("tiny_blocks")
