"""Today's notebooks, and users' copies of the released ones, give the released results."""

import json
import os
import shutil

import pytest

from tests.released.comparing import TOLERANCE, assert_same_run, leaves
from tests.released.write_corrections import write_corrections
from tests.support import FIXTURES, ROOT, WHISPER, run_cells

RELEASED = FIXTURES / "released"
NAMES = sorted(path.stem for path in RELEASED.glob("notebooks/*.ipynb"))
# Fine-tuning gives other weights on another processor, and stock wav2vec 2.0 takes a minute.
PARAMETERS = {
    "deepdialogue": {"systems": [f"probe:{WHISPER}", "acoustic"]},
    "speed": {"encoders": [WHISPER], "clips": 16, "asr": WHISPER, "asr_clips": 2},
}


@pytest.fixture(scope="module", autouse=True)
def released_cache(tmp_path_factory):
    """The replies and transcripts that the release cached, since greedy text can vary too."""
    folder = tmp_path_factory.mktemp("released-cache")
    shutil.unpack_archive(RELEASED / "cache.zip", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TONEBENCH_CACHE", str(folder))
        yield


# Today's speed notebook, which is slow, has the released one's steps and one more. nbval runs it.
CASES = [(name, version) for name in NAMES for version in ("released", "current")]
CASES.remove(("speed", "current"))


@pytest.mark.parametrize(("name", "version"), CASES)
def test_a_notebook_gives_its_snapshot(name, version, tmp_path):
    folder = RELEASED if version == "released" else ROOT
    result = run_cells(folder / "notebooks" / f"{name}.ipynb", **PARAMETERS.get(name, {}))
    run = result.save(tmp_path / "run")
    if os.environ.get("WRITE_CORRECTIONS"):
        write_corrections(run, RELEASED / "runs" / name)
    assert_same_run(run, RELEASED / "runs" / name, TOLERANCE, released=True)

    provenance = json.loads((run / "results.json").read_text())["provenance"]
    requests = [made for path, made in leaves(provenance).items() if path[-1] == "requests"]
    assert not any(requests), "a reply that the release cached was asked for again"
