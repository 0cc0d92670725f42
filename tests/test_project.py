"""The repository as a whole: installing it, its notebooks' checks, and the demo's generator."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import run
import tonebench
from tests.support import ROOT
from tonebench.media.audio import read_audio


def call(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for folder in ("lib", "notebooks", "data/demo"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def built_wheel(source):
    call(sys.executable, "-m", "build", "--no-isolation", source, check=True)  # by way of the sdist
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]):
        call("git", *command, cwd=source, check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_an_installed_copy_runs_the_demo_without_the_checkout(source, tmp_path, package):
    site, work = tmp_path / "site", tmp_path / "work"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    call(sys.executable, "-m", "pip", "install", *options, package(source), check=True)
    shutil.rmtree(source)
    work.mkdir()
    where = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site), "TONEBENCH_DATA": ""}}
    found = call(sys.executable, "-c", "from tonebench.about import DEMO; print(DEMO)", **where)
    assert found.stdout.startswith(str(site))
    done = call(site / "bin" / "tonebench", "evaluate", **where)
    assert done.returncode == 0, done.stderr
    results = json.loads((work / "reports" / "holdout-demo" / "results.json").read_text())
    assert results["scores"][0]["n"] == 240
    assert "seven" in call(site / "bin" / "tonebench", "list", "schemes", **where).stdout


def test_breaking_a_metric_makes_nbval_fail(source):
    metrics = source / "lib" / "tonebench" / "metrics" / "classification.py"
    metrics.write_text(metrics.read_text().replace("f1(counts).mean(", "f1(counts).max("))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval-lax",
        "--nbval-current-env",
        "notebooks/leaderboard.ipynb",
        "-x",
    ]
    done = call(*command, cwd=source, env=os.environ | {"PYTHONPATH": str(source / "lib")})
    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout


def test_set_up_installs_once_and_again_only_when_requirements_change(source, monkeypatch):
    venv, calls = source / ".venv", []
    for name, value in {
        "ROOT": source,
        "VENV": venv,
        "PROGRAMS": venv,
        "STAMP": venv / "stamp",
    }.items():
        monkeypatch.setattr(run, name, value)
    venv.mkdir()
    (venv / "python").touch()
    monkeypatch.setattr(subprocess, "call", lambda command, **_: calls.append(command[2]))
    for constraints in ("a==1", "a==1", "a==2"):
        (source / "constraints.txt").write_text(constraints)
        run.set_up()
    assert calls == ["venv", "pip", "pip"]


@pytest.mark.parametrize(
    ("python", "system", "machine", "macos", "cause"),
    [
        ((3, 15), "Linux", "x86_64", "", "Python 3.11 to 3.14"),
        ((3, 10), "Linux", "x86_64", "", "Python 3.11 to 3.14"),
        ((3, 13), "Darwin", "x86_64", "15.1", "Intel Macs"),
        ((3, 13), "Darwin", "arm64", "13.6", "needs macOS 14"),
    ],
)
def test_a_machine_without_the_pinned_builds_is_told_before_installing(
    tmp_path, monkeypatch, python, system, machine, macos, cause
):
    # The tags of the wheels of the torch and the onnxruntime that constraints.txt pins.
    monkeypatch.setattr(run, "STAMP", tmp_path / "stamp")
    monkeypatch.setattr(run, "sys", SimpleNamespace(version_info=python, exit=sys.exit))
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("platform.mac_ver", lambda: (macos,))
    with pytest.raises(SystemExit, match=cause):
        run.set_up()


def test_the_conda_environment_lists_every_dependency():
    def names(requirements):
        return {re.match(r"[\w-]+", text)[0].replace("_", "-") for text in requirements}

    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    on_conda = {"torch": "pytorch", "soundfile": "pysoundfile", "soxr": "soxr-python"}
    on_conda |= {"matplotlib": "matplotlib-base", "nbconvert": "nbconvert-core"}
    on_conda |= {"opencv-python-headless": "py-opencv"}
    wanted = {on_conda.get(name, name) for name in names(required)}
    pip = listed[-1]["pip"]
    assert wanted | {"nbval"} <= names(item for item in [*listed, *pip] if isinstance(item, str))
    assert "-e .[dask,faces,llm,test]" in pip  # what the tests need


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_the_generator_writes_the_committed_demo(tmp_path):
    call(sys.executable, ROOT / "data" / "demo" / "generate.py", tmp_path, check=True)
    tables = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.csv")]
    assert len(tables) == 9
    for table in tables:
        assert (tmp_path / table).read_text() == (ROOT / "data" / "demo" / table).read_text()
    levels = [
        [
            np.log10(read_audio(ROOT / path).samples.std())
            for path in tonebench.load(demo).clips["path"]
        ]
        for demo in (tmp_path, "demo")
    ]
    # Samples differ between versions of the synthesiser and the codec, but each take's level holds.
    np.testing.assert_allclose(*levels, atol=0.08)
