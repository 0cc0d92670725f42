"""This copy of tonebench: its version, and where its notebooks and demo data are."""

from pathlib import Path

VERSION = "0.1.0"

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE / "_bundled"

# The repository's root, or None in a copy that was installed from a wheel.
CHECKOUT: Path | None = None if _IN_WHEEL.is_dir() else _PACKAGE.parents[1]
NOTEBOOKS = (CHECKOUT or _IN_WHEEL) / "notebooks"
DEMO = (CHECKOUT or _IN_WHEEL) / "data" / "demo"
