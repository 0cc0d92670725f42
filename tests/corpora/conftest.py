import numpy as np
import pytest

from tests.support import tone, write_audio


@pytest.fixture
def recording(tmp_path):
    return write_audio(
        tmp_path / "long.wav", np.concatenate([tone(h, 1, 44_100) for h in (200, 400, 800)]), 44_100
    )
