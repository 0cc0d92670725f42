"""Comparing a run's files with those that a release wrote."""

import json

import pandas as pd
import pytest

# These depend on the machine, the hour or what the cache held, and not on the protocol.
VOLATILE = {
    *("created", "platform", "versions", "transformers", "library", "signature", "machine"),
    *("encoded", "from_cache", "fitted", "requests"),
    *("stock", "ours", "checking", "limit", "batch"),
}
# The fields that have been added since the release.
ADDED = {"classifier"}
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


def stable_results(folder):
    document = json.loads((folder / "results.json").read_text())
    for row in (*document["scores"], *document["comparisons"]):
        systems = (row["system"], row.get("versus", {}).get("system"))
        if UNSTABLE_SYSTEM in systems and row["metric"] == "uar":
            row |= dict.fromkeys(("value", "difference", "low", "high", "p", "significant"))
    return {path: value for path, value in leaves(document).items() if is_stable(path)}


def stable_rows(path):
    rows = pd.read_csv(path)
    return rows[rows["system"] != UNSTABLE_SYSTEM]


def assert_same_run(found, expected, tolerance):
    """Compare every field of results.json, and every cell of the per-item tables."""
    ours = stable_results(found)
    theirs = stable_results(expected)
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
