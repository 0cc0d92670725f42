import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support import make_clips


@pytest.fixture
def clips(tmp_path):
    return make_clips(tmp_path)


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def int8(monkeypatch):
    monkeypatch.setenv("TONEBENCH_PRECISION", "int8")


@pytest.fixture(scope="session")
def real_corpus():
    def find(name):
        root = os.environ.get("TONEBENCH_DATA")
        if not root or not Path(root, name).is_dir():
            pytest.skip(f"needs the real {name} corpus under TONEBENCH_DATA")
        return name

    return find


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not program:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def real_sample():
    def find(name):
        path = Path(os.environ.get("TONEBENCH_DATA") or "unset", "..", "samples", name).absolute()
        if not path.exists():
            pytest.skip(f"needs samples/{name} beside TONEBENCH_DATA")
        return path

    return find
