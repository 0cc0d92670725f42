"""One page that lists every run under a folder, ready for static hosting."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tonebench.cache import write_whole
from tonebench.corpora.files import is_clutter
from tonebench.errors import InputError
from tonebench.progress import say
from tonebench.records import MEASURES, PREDICTIONS, RESULTS, Record, read_record, reading_run
from tonebench.report import page
from tonebench.report.folder import REPORT, SCORES
from tonebench.report.panels import Report, Summary
from tonebench.wording import count, listing

INDEX = "index.html"
MAX_DEPTH = 6
_MARKER = b'<div class="tonebench-index">'  # in every index that tonebench wrote

_PAGE_START = re.compile(rb"<main>(<nav>.*?</nav>)?")

_BuildReport = Callable[[Record], Report]


@dataclass(frozen=True)
class ListedRun:
    """A run's entry in the index."""

    name: str  # its folder, below the index
    folder: Path  # the same, as a path
    title: str
    created: str
    summaries: Sequence[Summary]
    links: dict[str, str]
    has_rows: bool  # whether it holds a row for each clip


def write_index(root: Path, build_report: _BuildReport) -> Path:
    """Write the index of the runs under a folder, and return its path."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the one that holds your runs.")
    runs = sorted(_find_runs(root, build_report), key=lambda run: run.created, reverse=True)
    if not runs:
        raise InputError(f"{root} holds no runs. Save one there first, with --out {root}/NAME.")
    html = page.page("tonebench reports", [page.render("index.html", runs=runs)])
    index = root / INDEX
    try:
        if index.exists() and _MARKER not in index.read_bytes():
            raise InputError(f"{index} was not written by tonebench, so it is left alone.")
        write_whole(index, html)
        for run in runs:
            if REPORT in run.links:
                _link_back(root, run.folder)
    except OSError as error:
        raise InputError(f"Cannot write in {root}: {error.strerror}.") from error
    say(f"Listed {count(len(runs), 'run')}.")
    if with_rows := [run.name for run in runs if run.has_rows]:
        say(
            f"Hosting this folder also shares each clip's label in {listing(with_rows)}. "
            "If a corpus may not be republished, rerun with aggregates_only."
        )
    return index


def _link_back(root: Path, folder: Path) -> None:
    """Put a link to the index at the top of a run's page, in place of any earlier one."""
    path = root / folder / REPORT
    link = f'<nav><a href="{"../" * len(folder.parts)}{INDEX}">All reports</a></nav>'
    content = path.read_bytes()
    linked = _PAGE_START.sub(b"<main>" + link.encode(), content, count=1)
    if linked != content:
        write_whole(path, linked)


def _find_runs(root: Path, build_report: _BuildReport) -> Iterator[ListedRun]:
    for parent, folders, files in os.walk(root):
        relative = Path(parent).relative_to(root)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        if len(relative.parts) >= MAX_DEPTH:
            folders.clear()
        if RESULTS not in files:
            continue
        try:
            yield _list_run(root, relative, files, build_report)
        except InputError as error:
            say(f"warning: left out of the index: {error}")


def _list_run(
    root: Path, relative: Path, files: list[str], build_report: _BuildReport
) -> ListedRun:
    record = read_record(root / relative)
    links = {}
    for name in (REPORT, RESULTS, SCORES):
        if name in files:
            links[name] = "./" + quote(os.fsencode((relative / name).as_posix()))
    with reading_run(root / relative):
        report = build_report(record)
        return ListedRun(
            name=relative.as_posix() if relative.parts else root.resolve().name,
            folder=relative,
            title=report.title,
            created=str(record.provenance.get("created", "")),
            summaries=report.summaries,
            links=links,
            has_rows=PREDICTIONS in files or MEASURES in files,
        )
