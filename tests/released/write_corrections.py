"""Rewrite corrections.json, after a change that is meant to move intervals. Review the diff.

python -m tests.released.write_corrections [NOTEBOOK...]
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.released.comparing import (
    CORRECTABLE,
    CORRECTIONS,
    TOLERANCE,
    rows_by_name,
    stable_document,
)
from tests.released.test_notebooks import NAMES, PARAMETERS, RELEASED
from tests.support import ROOT, run_cells


def differences(found, released):
    """The correctable fields that differ by enough to use up a quarter of the tolerance."""
    ours = rows_by_name(stable_document(found))
    changed = {}
    for name, row in rows_by_name(stable_document(released)).items():
        for field in CORRECTABLE:
            value = ours[name].get(field)
            if isinstance(value, float):
                value = round(value, 5)
                if row[field] == pytest.approx(value, TOLERANCE / 4, TOLERANCE / 4):
                    continue
            if value != row.get(field):
                changed.setdefault(name, {})[field] = value
    return changed


def as_text(corrections):
    """JSON with a line for each row."""
    sections = []
    for notebook, rows in sorted(corrections.items()):
        lines = [f"\n  {json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()]
        sections.append(f' "{notebook}": {{{",".join(lines)}\n }}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main():
    corrections = json.loads(CORRECTIONS.read_text())
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        shutil.unpack_archive(RELEASED / "cache.zip", cache)
        os.environ.update(
            TONEBENCH_CACHE=str(cache), TONEBENCH_DEVICE="cpu", TONEBENCH_PRECISION="float32"
        )
        for name in sys.argv[1:] or NAMES:
            result = run_cells(ROOT / "notebooks" / f"{name}.ipynb", **PARAMETERS.get(name, {}))
            run = result.save(Path(folder, name))
            corrections[name] = differences(run, RELEASED / "runs" / name)
            CORRECTIONS.write_text(as_text(corrections))


if __name__ == "__main__":
    main()
