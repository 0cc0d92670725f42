"""Rewriting corrections.json, after a change that is meant to move intervals. Review its diff.

WRITE_CORRECTIONS=1 pytest tests/released/test_notebooks.py -k current
"""

import json

import pytest

from tests.released.comparing import (
    CORRECTABLE,
    CORRECTIONS,
    TOLERANCE,
    rows_by_name,
    stable_document,
)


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


def write_corrections(found, released):
    corrections = json.loads(CORRECTIONS.read_text())
    corrections[released.name] = differences(found, released)
    CORRECTIONS.write_text(as_text(corrections))
