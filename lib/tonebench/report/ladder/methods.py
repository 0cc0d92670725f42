"""The methods of the rungs after the first, for a paper."""

from collections.abc import Iterator

from tonebench.report.reading import Reading


def sentences(reading: Reading) -> Iterator[str]:
    provenance, unit = reading.provenance, reading.view.unit
    if folds := provenance.get("random_folds"):
        yield f"For comparison, the same clips were also split at random into {folds} folds."
    for role in ("domain", "transfer"):
        if facts := provenance.get(role):
            others = (
                corpus["title"] + f" ({corpus['credit']})" * bool(corpus["credit"])
                for corpus in facts["corpora"][1:]
            )
            yield (
                f"We tested {'on deployment audio,' if role == 'domain' else 'transfer with'} "
                f"{' and '.join(others)}, over the shared classes ({', '.join(facts['classes'])}). "
                "Any system that learns was trained on the whole of one corpus and tested "
                "on another, with no "
                "adaptation; on its own corpus it was tested on held-out folds."
            )
    if conditions := provenance.get("conditions"):
        described = "; ".join(f"{name}: {own['description']}" for name, own in conditions.items())
        yield f"The holdout's fits were tested under conditions seeded per clip ({described})."
        yield from (finding.message for finding in reading.view.found("conditions_sampled"))
    if conditions or reading.table("slices"):
        yield (
            f"Gaps between conditions or groups were tested by the jackknife over {unit}s, "
            "with Bonferroni's correction within each system."
        )
    if "majority" in provenance:
        yield (
            "Agreement is Krippendorff's alpha for nominal data. Each listener was graded against "
            "the plurality of the other listeners, with ties shared, and the systems and the "
            "majority class were graded against those same targets."
        )
    if provenance.get("costs") or reading.table("temperatures"):
        yield (
            f"Thresholds and temperatures were set on out-of-fold predictions for each fold's "
            f"training {unit}s, and applied to its test {unit}s."
        )
    if log := provenance.get("log"):
        yield (
            f"Each {log['period']} of a {'simulated ' * log['simulated']}log of {log['rows']:,} "
            "predictions was tested against the first ones, allowing for variation between days"
            + f" and between {log['grouped_by']}s" * (log["grouped_by"] != "clip")
            + ", with Bonferroni's correction for the quantities tested."
        )
