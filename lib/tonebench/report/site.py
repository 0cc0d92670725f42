"""One page that lists every run under a folder, ready for static hosting."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tonebench.cache import write_whole
from tonebench.corpora.files import is_clutter
from tonebench.errors import InputError
from tonebench.progress import say
from tonebench.records import MEASURES, PREDICTIONS, RESULTS, opening, read_record
from tonebench.report import page
from tonebench.report.folder import REPORT
from tonebench.report.layout import Outcome
from tonebench.report.layouts import layout_of
from tonebench.wording import count, listing

INDEX = "index.html"
MAX_DEPTH = 6

_OURS = b'<div class="tonebench-index">'


@dataclass(frozen=True)
class Listed:
    name: str  # its folder, below the index
    title: str
    created: str
    outcomes: list[Outcome]
    links: dict[str, str]
    has_rows: bool


def write_index(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the one that holds your runs.")
    runs = sorted(_runs(root), key=lambda run: run.created, reverse=True)
    if not runs:
        raise InputError(f"{root} holds no runs. Save one there first, with --out {root}/NAME.")
    html = page.page("tonebench reports", [page.render("index.html", runs=runs)])
    index = root / INDEX
    try:
        if index.exists() and _OURS not in index.read_bytes():
            raise InputError(f"{index} was not written by tonebench, so it is left alone.")
        write_whole(index, html)
    except OSError as error:
        raise InputError(f"Cannot write {index}: {error.strerror}.") from error
    say(f"Listed {count(len(runs), 'run')}.")
    if detailed := [run.name for run in runs if run.has_rows]:
        say(
            f"Hosting this folder also shares each clip's label in {listing(detailed)}. "
            "If a corpus may not be republished, rerun with aggregates_only."
        )
    return index


def _runs(root: Path) -> Iterator[Listed]:
    for parent, folders, files in os.walk(root):
        below = Path(parent).relative_to(root)
        folders[:] = sorted(
            n for n in folders if not is_clutter(n) and len(below.parts) < MAX_DEPTH
        )
        if RESULTS not in files:
            continue
        try:
            yield _listed(root, below, files)
        except InputError as error:
            say(f"warning: left out of the index: {error}")


def _listed(root: Path, below: Path, files: list[str]) -> Listed:
    record = read_record(root / below)
    shown = [name for name in (REPORT, RESULTS, "scores.csv") if name in files]
    with opening(root / below):
        layout = layout_of(record)
        return Listed(
            name=below.as_posix() if below.parts else root.resolve().name,
            title=layout.title if layout else record.benchmark,
            created=str(record.provenance.get("created", "")),
            outcomes=layout.outcomes() if layout else [],
            links={name: "./" + quote(os.fsencode((below / name).as_posix())) for name in shown},
            has_rows=PREDICTIONS in files or MEASURES in files,
        )
