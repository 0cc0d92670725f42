"""`compare`: several runs as one result."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tonebench.errors import InputError
from tonebench.evaluation.sources import named_sources, on_disk
from tonebench.protocols.comparison import join_runs
from tonebench.protocols.comparison.naming import Run
from tonebench.protocols.comparison.pairing import list_entries
from tonebench.records import reading_run
from tonebench.report.folder import RUN_FOLDER
from tonebench.report.folder_names import is_batch_table
from tonebench.result import Result, build_report, reopen
from tonebench.wording import first_line

RunSource: TypeAlias = Result | str | os.PathLike[str]


def compare(
    *runs: RunSource | Sequence[RunSource | Exception] | Mapping[str, RunSource],
    out: str | os.PathLike[str] | None = None,
) -> Result:
    """Join runs, with paired tests and ranks for the systems that were tested on the same clips.

    Where runs cannot be paired, a finding of the kind `not_paired` says why. A system's name that
    two runs use on one corpus is followed by what varied, as in `acoustic (seed=1)`.

    Args:
        runs: Two or more, each a result, a run's folder or NAME=FOLDER. A list of them, such as a
            batch, or a mapping from names will do too.
        out: A folder to save the comparison in. Without one, nothing is saved.

    Returns:
        The runs' own scores, findings and predictions, with the new `comparisons` and `ranks`.

    Example:
        ```python
        first = tonebench.evaluate("demo", "acoustic", seed=0)
        second = tonebench.evaluate("demo", "acoustic", seed=1)
        tonebench.compare(first, second).comparisons
        ```
    """
    sources = [pair for given in runs for pair in named_sources(given, on_disk)]
    sources = [(name, source) for name, source in sources if not is_batch_table(source)]
    if len(sources) < 2:
        raise InputError("Name at least two runs to compare, as results or as their folders.")
    results = [open_run(source, f"Run {n}") for n, (_, source) in enumerate(sources, start=1)]
    _require_distinct(sources, results)
    if out is not None and RUN_FOLDER.check(out) in [result.folder for result in results]:
        raise InputError(f"{out} is one of the runs, and would be replaced. Name another folder.")

    named = [
        Run(result._record, name, result.folder.name if result.folder else "")
        for (name, _), result in zip(sources, results, strict=True)
    ]
    comparison = Result(join_runs(named))
    if out is not None:
        comparison.save(out)
    return comparison


def open_run(source: object, subject: str) -> Result:
    """Return a result that has scores, or open its folder. `subject` starts any message."""
    if isinstance(source, Exception):
        raise InputError(f"{subject} failed ({first_line(source)}). Leave it out.")
    if isinstance(source, str | os.PathLike):
        subject = os.fspath(source)
        source = reopen(source)
        _refuse_ratings(source, subject)
        with reading_run(Path(subject)):  # a damaged run fails here, where it can be named
            build_report(source._record)
            list_entries([Run(source._record)])
    if not isinstance(source, Result):
        raise InputError(
            f"{subject} must be a Result or a run's folder, not a {type(source).__name__}. "
            "`score` takes tables of predictions."
        )
    if source._record.scores.empty:
        raise InputError(f"{subject} has no scores.")
    _refuse_ratings(source, subject)
    return source


def _refuse_ratings(result: Result, subject: str) -> None:
    if result._record.targets:
        raise InputError(
            f"{subject} is about ratings, and this takes runs on classes. To rank such runs and "
            "test their differences, give them to `score` with their corpus and target."
        )


def _require_distinct(sources: Sequence[tuple[str, object]], results: Sequence[Result]) -> None:
    """Two results may have been saved in one folder in turn, so only paths go by their folder."""
    names: list[str] = []
    seen: list[object] = []
    for (name, source), result in zip(sources, results, strict=True):
        identity = result if source is result else result.folder
        if identity in seen:
            raise InputError(f"Runs {seen.index(identity) + 1} and {len(seen) + 1} are the same.")
        if name and name in names:
            raise InputError(f"Two runs are named {name!r}.")
        seen.append(identity)
        names.append(name)
