"""Settings shared by tests, doctests and the notebooks' kernels."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings

RELEASED_CACHE = Path(__file__).parent / "tests" / "fixtures" / "released" / "cache.zip"
# These two are slow, and tests/released runs them.
collect_ignore = [
    f"tests/fixtures/released/notebooks/{name}.ipynb" for name in ("speed", "multidialog")
]
# nbval runs today's speed notebook with these further lines, which leave only whisper-tiny.
SMALLER_MODELS = "\nencoders = encoders[:1]\nasr = encoders[0]\nasr_clips = 1"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # it inherits these, and so shares the cache
        return
    cache = tempfile.mkdtemp(prefix="tonebench-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    # The demo's replies and transcripts take minutes to make, and may vary with the processor.
    shutil.unpack_archive(RELEASED_CACHE, cache)
    # The notebooks' checked outputs are those of float32 on a CPU.
    os.environ.update(TONEBENCH_CACHE=cache, TONEBENCH_DEVICE="cpu", TONEBENCH_PRECISION="float32")
    if workers := getattr(config.option, "numprocesses", None):
        os.environ["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // workers))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name == "speed.ipynb" and "parameters" in item.cell.metadata.get("tags", []):
            item.cell.source += SMALLER_MODELS
        # The release's notebooks store its intervals. tests/released checks those cells' figures.
        if item.path.parent == RELEASED_CACHE.parent / "notebooks":
            texts = [output.get("data", {}).get("text/plain", "") for output in item.cell.outputs]
            if {"low", "high"} <= set(" ".join(texts).split()):
                item.options["check"] = False


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):  # a notebook: progress varies, and HTML has its text
        collector.skip_compare += ("stderr", "text/html")
