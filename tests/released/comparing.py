"""Comparing a run's files with those that a release wrote.

The release's intervals were too narrow for skewed scores and unequal groups. `corrections.json`
holds each end, p or rank that differs for that reason, and every other field must be the release's.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

from tonebench.records import KEY

TOLERANCE = 2e-3

# These depend on the machine, the hour or what the cache held, and not on the protocol.
VOLATILE = {
    *("created", "platform", "versions", "transformers", "library", "signature", "machine"),
    *("encoded", "from_cache", "fitted", "requests"),
    *("stock", "ours", "checking", "limit", "batch", "stock_classifier"),
}
# The fields that have been added since the release.
ADDED = {"classifier", "statistics"}
# The kinds of finding, and the metrics of comparisons, that the release did not give on the demo.
ADDED_FINDINGS = {"no_interval", "one_model_assumed", "recogniser_collapsed"}
ADDED_COMPARISONS = {"bleu", "emotion_control", "pitch_control"}
ADDED_TABLES = {"training_spread", "whole_run"}
# The only fields that a correction can change.
CORRECTABLE = ("low", "high", "p", "significant", "rank", "beaten_by", "detectable_gap")
CORRECTIONS = Path(__file__).with_name("corrections.json")
# The speed notebook's stock logistic regression stops short of its optimum, at a point that
# depends on the processor. Its other systems, and stock's word error rate, are compared.
UNSTABLE_SYSTEM = "stock"


def leaves(value, path=()):
    """Every number and text in a JSON document, by its path."""
    if isinstance(value, list) and value:
        value = dict(enumerate(value))
    if not (isinstance(value, dict) and value):
        return {path: value}
    found = {}
    for name, item in value.items():
        found |= leaves(item, (*path, name))
    return found


def is_stable(path):
    if path[0] != "provenance" and path[:2] != ("tables", "timings"):
        return True
    # A corpus's hash covers its decoded samples, whose last bit varies between processors.
    is_audio_hash = path[-1] == "hash" and path[-2] != "split" and "prompts" not in path
    return not is_audio_hash and (VOLATILE | ADDED).isdisjoint(path)


def stable_document(folder):
    document = json.loads((folder / "results.json").read_text())
    for row in (*document["scores"], *document["comparisons"]):
        systems = (row["system"], row.get("versus", {}).get("system"))
        if UNSTABLE_SYSTEM in systems and row["metric"] == "uar":
            row |= dict.fromkeys(("value", "difference", "low", "high", "p", "significant"))
    return document


def stable_leaves(document):
    return {path: value for path, value in leaves(document).items() if is_stable(path)}


def rows_by_name(document):
    """Every score, comparison and rank, under a name that does not depend on its position."""
    tables = {name: document[name] for name in ("scores", "comparisons")}
    tables["ranks"] = document["tables"].get("ranks", [])
    named = {}
    for table, rows in tables.items():
        for row in rows:
            parts = [table, *map(row.get, KEY), *row.get("versus", {}).values()]
            name = " | ".join(filter(None, parts))
            assert name not in named
            named[name] = row
    return named


def without_added_rows(document):
    findings = [row for row in document["findings"] if row["kind"] not in ADDED_FINDINGS]
    tested = [row for row in document["comparisons"] if row["metric"] not in ADDED_COMPARISONS]
    tables = {name: rows for name, rows in document["tables"].items() if name not in ADDED_TABLES}
    return document | {"findings": findings, "comparisons": tested, "tables": tables}


def corrected(document, notebook):
    """Bring a snapshot up to the present rules for intervals and ranks."""
    rows = rows_by_name(document)
    for name, fields in json.loads(CORRECTIONS.read_text())[notebook].items():
        assert fields.keys() <= set(CORRECTABLE)
        rows[name] |= fields
    return document


def stable_rows(path):
    rows = pd.read_csv(path)
    return rows[rows["system"] != UNSTABLE_SYSTEM]


def assert_same_run(found, expected, tolerance, released=False):
    """Compare every field of results.json, and every cell of the per-item tables."""
    ours = stable_document(found)
    theirs = stable_document(expected)
    if released:
        ours = without_added_rows(ours)
        theirs = corrected(theirs, expected.name)
    ours = stable_leaves(ours)
    theirs = stable_leaves(theirs)
    assert ours.keys() == theirs.keys()
    for path, value in theirs.items():
        if isinstance(value, float):
            value = pytest.approx(value, rel=tolerance, abs=tolerance)
        assert ours[path] == value, path
    for name in ("predictions.csv", "measures.csv"):
        assert (found / name).exists() == (expected / name).exists()
        if (expected / name).exists():
            pd.testing.assert_frame_equal(
                stable_rows(found / name),
                stable_rows(expected / name),
                check_like=True,
                rtol=tolerance,
                atol=tolerance,
            )
