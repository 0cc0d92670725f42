"""Set up .venv, then run tonebench. Needs only Python 3.11 or later.

python run.py             tonebench evaluate
python run.py test        lint, types, import rules, tests and notebooks
python run.py lab         JupyterLab on notebooks/
python run.py ARGS...     tonebench ARGS...
"""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
STAMP = VENV / "installed.sha256"
OLDEST_PYTHON = (3, 11)

CHECKS = (
    ("ruff", "check"),
    ("ruff", "format", "--check"),
    ("mypy",),
    ("lint-imports",),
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


def set_up() -> None:
    """Install, unless this checkout is already installed from the same requirements."""
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"".join([*requirements, os.fsencode(ROOT)])).hexdigest()
    installed = STAMP.read_text() if STAMP.exists() else None
    has_python = any(path.exists() for path in PROGRAMS.glob("python*"))
    if installed == wanted and has_python:
        return
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"tonebench needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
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
            ".[dask,faces,lab,llm,test]",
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
    else:
        command = [PYTHON, "-P", "-m", "tonebench", *(arguments or ["evaluate"])]
    if os.name == "posix":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the program answers Ctrl-C itself
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
