"""Set up .venv, then run tonebench. Needs only Python 3.11 to 3.14.

python run.py             tonebench evaluate
python run.py test        lint, types, import rules, the manual, tests and notebooks
python run.py docs        the manual, as a searchable site
python run.py lab         JupyterLab on notebooks/
python run.py ARGS...     tonebench ARGS...
"""

import hashlib
import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
STAMP = VENV / "installed.sha256"
# The Pythons and the macOS for which the pinned PyTorch and ONNX Runtime have builds.
PYTHONS = ((3, 11), (3, 12), (3, 13), (3, 14))
OLDEST_MACOS = 14

CHECKS = (
    ("ruff", "check"),
    ("ruff", "format", "--check"),
    ("mypy",),
    ("lint-imports",),
    ("mkdocs", "build", "--strict"),  # which fails on a broken link
    (
        "pytest",
        "--nbval-lax",
        "--nbval-current-env",
        "-n",
        "2",
        "--dist",
        "loadfile",
        "--no-loadscope-reorder",  # which would leave the few slowest tests to one worker, last
        "notebooks",
        "tests",
        "lib",
    ),
)


def why_unsupported() -> str:
    """Explain why the pinned versions cannot be installed here, or return "" if they can."""
    conda = "`conda env create -f environment.yml`"
    if sys.version_info[:2] not in PYTHONS:
        return (
            f"The tested versions need Python 3.11 to 3.14, and this is {platform.python_version()}"
            f". Run this with one of those, as in `python3.13 run.py`, or use {conda}."
        )
    system = platform.system()
    machine = platform.machine().casefold()
    if system == "Darwin" and machine != "arm64":
        return (
            "PyTorch has no current build for Intel Macs. If this Mac has Apple silicon, use a "
            "Python for arm64. Otherwise, use a Linux container or another machine."
        )
    if system == "Darwin" and int(platform.mac_ver()[0].split(".")[0]) < OLDEST_MACOS:
        return f"The tested PyTorch needs macOS {OLDEST_MACOS}. Upgrade macOS, or try {conda}."
    if system == "Windows" and "amd64" not in sys.version.casefold():
        return "On Windows, the tested PyTorch needs a Python for x86-64. Use one, or WSL."
    return ""


def set_up() -> None:
    """Install, unless this checkout is already installed from the same requirements."""
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"".join([*requirements, os.fsencode(ROOT)])).hexdigest()
    installed = STAMP.read_text() if STAMP.exists() else None
    has_python = any(path.exists() for path in PROGRAMS.glob("python*"))
    if installed == wanted and has_python:
        return
    if cause := why_unsupported():
        sys.exit(f"Nothing was installed. {cause}")
    print("Installing into .venv, which takes a few minutes the first time.", file=sys.stderr)
    steps = [
        [
            PYTHON,
            "-m",
            "pip",
            "install",
            "-c",
            "constraints.txt",
            "-e",
            ".[dask,docs,faces,lab,llm,test]",
        ]
    ]
    if installed is None or not has_python:
        steps.insert(0, [sys.executable, "-m", "venv", str(VENV)])
    for step in steps:
        # On stderr, so that a first `audit --json` still prints only JSON.
        if subprocess.call(step, cwd=ROOT, stdout=sys.stderr):
            sys.exit("The install failed for the reason above. Run this again to retry.")
    STAMP.write_text(wanted)


def test() -> int:
    for program, *arguments in CHECKS:
        print("$", program, *arguments, flush=True)
        if status := subprocess.call([str(PROGRAMS / program), *arguments], cwd=ROOT):
            return status
    return 0


def main(arguments: list[str]) -> int:
    set_up()
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    if arguments == ["test"] or arguments[:1] == ["lab"]:
        # Kernels start in notebooks/, where a relative path would mean something else.
        for name in {"TONEBENCH_DATA", "TONEBENCH_CACHE"} & set(os.environ):
            os.environ[name] = os.environ[name] and str(
                Path(os.environ[name]).expanduser().resolve()
            )
    if arguments == ["test"]:
        return test()
    if arguments[:1] == ["lab"]:
        command = [PYTHON, "-m", "jupyterlab", str(ROOT / "notebooks"), *arguments[1:]]
    elif arguments == ["docs"]:
        command = [PYTHON, "-m", "mkdocs", "serve", "--config-file", str(ROOT / "mkdocs.yml")]
    else:
        command = [PYTHON, "-P", "-m", "tonebench", *(arguments or ["evaluate"])]
    if os.name == "posix":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the program answers Ctrl-C itself
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
