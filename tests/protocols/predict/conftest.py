import pytest

import tonebench
from tests.protocols.predict.helpers import VOICE, demo, joined
from tests.support import WHISPER, write_audio


@pytest.fixture(scope="session")
def saved_probe(tmp_path_factory):
    others = demo().query(f"speaker != '{VOICE}'")
    return tonebench.train(others, f"probe:{WHISPER}", tmp_path_factory.mktemp("saved") / "probe")


@pytest.fixture
def recording(tmp_path):
    return write_audio(tmp_path / "talk.wav", joined()[0], subtype="FLOAT")
