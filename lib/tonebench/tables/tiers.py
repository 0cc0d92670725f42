"""Labelled stretches of a recording, as Audacity, Praat and ELAN save them.

Each becomes rows of `id`, `start`, `end`, `label`, `tier` and `speaker`, where the id is the
recording's name.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import fold_text, is_known
from tonebench.tables.grid import RawTable, Row, as_text, cells_from_rows
from tonebench.wording import count, first_line, listing

_HEADER = ("id", "start", "end", "label", "tier", "speaker")
_DECIMAL = r"\d+[.,]\d+"
_CLOCK = r"\d\d:\d\d:\d\d\.\d{3}"
_TIME_FORMATS = (_CLOCK, _DECIMAL, r"\d+")  # the last is ELAN's milliseconds
_TIME = rf"(?:{'|'.join(_TIME_FORMATS)}|\d\d:\d\d:\d\d:\d\d)"
_AUDACITY_LINE = re.compile(rf"{_DECIMAL}\t{_DECIMAL}(?:\t[^\t]*\t?)?|\\\t.*")
_ELAN_LINE = re.compile(rf"((?:[^\t]*\t){{1,2}}?)((?:{_TIME}\t){{2,}})(.*)")
_EMOTION_TIER = re.compile("emo|affect|label", re.IGNORECASE)
_SPEAKER_TIER = re.compile("speakers?|spk|talker", re.IGNORECASE)
_SAMPLED_LINES = 5


def has_tiers(path: Path) -> bool:
    """Tell a file of one of these tools from, say, a transcript."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return path.suffix.lower() in (".textgrid", ".eaf")
    with path.open("rb") as file:
        start = file.read(2000).replace(b"\0", b"").decode("ascii", errors="ignore")
    return any(
        _AUDACITY_LINE.fullmatch(line) or _ELAN_LINE.match(line) for _, line in _lines(start)
    )


def read_tiers(text: str, path: Path, source: str) -> RawTable | None:
    """Read a file of one of these tools. Return None for any other text."""
    head = text[:2000].lstrip()
    lines = [line for _, line in islice(_lines(text[:20_000]), _SAMPLED_LINES)]
    if head.startswith('File type = "ooTextFile'):
        rows = _textgrid_rows(text, path.stem, source)
    elif head.startswith("<") and "<ANNOTATION_DOCUMENT" in head:
        rows = _eaf_rows(text, path, source)
    elif lines and all(map(_AUDACITY_LINE.fullmatch, lines)):
        rows = _audacity_rows(text, path.stem, source)
    elif lines and all(map(_ELAN_LINE.fullmatch, lines)):
        rows = _elan_rows(text, path.stem, source)
    else:
        return None
    return RawTable(cells_from_rows([(0, _HEADER), *rows], source), has_tiers=True)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines, but for empty ones and ELAN's notes on its media."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if line.strip() and not line.startswith(("#", '"#')):
            yield number, line


def _audacity_rows(text: str, recording: str, source: str) -> Iterator[Row]:
    for number, line in _lines(text):
        if not _AUDACITY_LINE.fullmatch(line):
            raise InputError(f"{source}, row {number}: expected a start, an end and a label.")
        if not line.startswith("\\"):  # such a line has the frequencies of the label above
            yield number, [recording, *line.split("\t")[:3]]


def _elan_rows(text: str, recording: str, source: str) -> Iterator[Row]:
    """Read a tier, perhaps a participant, the times in any formats, a value, and perhaps a file."""
    for number, line in _lines(text):
        match = _ELAN_LINE.fullmatch(line)
        span = _elan_span(match[2].split()) if match else None
        if not match or not span:
            raise InputError(
                f"{source}, row {number}: expected a tier, a begin time, an end time and a value, "
                "as in ELAN's tab-delimited text. Any other table needs a header."
            )
        tier, speaker, *_ = match[1].split("\t")
        label, *rest = match[3].split("\t")
        files = [PureWindowsPath(cell).stem for cell in rest if cell.endswith(".eaf")]
        yield number, [files[0] if files else recording, *span, label.strip('"'), tier, speaker]


def _elan_span(times: list[str]) -> list[str] | None:
    """Return the begin and the end, which are the first two times of one format."""
    for pattern in _TIME_FORMATS:
        span = [time for time in times if re.fullmatch(pattern, time)][:2]
        if len(span) == 2:
            return [str(int(time) / 1000) if time.isdigit() else time for time in span]
    return None


def _textgrid_rows(text: str, recording: str, source: str) -> Iterator[Row]:
    from praatio.utilities import errors, textgrid_io

    try:
        tiers = textgrid_io.parseTextgridStr(text)["tiers"]
    except (errors.PraatioException, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{source} is a damaged TextGrid: {first_line(error)}.") from error
    intervals = [
        [recording, *map(as_text, entry), tier["name"]]
        for tier in tiers
        if tier["class"] == "IntervalTier"
        for entry in tier["entries"]
    ]
    return enumerate(intervals, start=1)


def _eaf_rows(text: str, path: Path, source: str) -> Iterator[Row]:
    from pympi.Elan import Eaf

    if "<!DOCTYPE" in text:  # its entities could expand to any size
        raise InputError(f"{source} declares a DOCTYPE, which ELAN never writes and is not read.")
    rows = []
    try:
        document = Eaf(str(path), suppress_version_warning=True)
        for tier in document.get_tier_names():
            speaker = document.get_parameters_for_tier(tier).get("PARTICIPANT")
            for start, end, label, *_ in document.get_annotation_data_for_tier(tier):
                span = [None if time is None else time / 1000 for time in (start, end)]
                rows.append([as_text(cell) for cell in (path.stem, *span, label, tier, speaker)])
    except Exception as error:  # pympi raises no narrower kind
        raise InputError(f"{source} is a damaged ELAN file: {first_line(error)}") from error
    return enumerate(rows, start=1)


def choose_tiers(
    rows: pd.DataFrame, wanted: str | None, source: str, advice: str
) -> tuple[pd.DataFrame, list[str]]:
    """Keep the labelled stretches of the tiers of emotions, and say which those are.

    `wanted` is the user's tier, or several with commas between them.
    """
    names = rows["tier"].unique().tolist()
    chosen = [name for name in names if wanted and name in [wanted, *wanted.split(",")]]
    if not wanted:
        chosen = names if len(names) == 1 else _emotion_tiers(rows)
    if not chosen:
        raise InputError(f"{source} has the tiers {listing(names, limit=12)}. {advice}")
    notes = [f"The labels are those of the tier {listing(chosen)}. {advice}"] * (len(names) > 1)

    kept = rows[rows["tier"].isin(chosen)]
    is_stretch = kept["label"].ne("") & kept["start"].ne(kept["end"])
    if skipped := int((~is_stretch).sum()):
        notes.append(f"Left out {count(skipped, 'mark')} without a text or a length.")
    kept = kept[is_stretch].drop(columns="tier")
    turns = rows[rows["tier"].str.fullmatch(_SPEAKER_TIER.pattern, case=False)]
    if len(turns):
        kept = kept.assign(speaker=_speakers_at(kept, turns))
    return kept.loc[:, kept.ne("").any()], notes


def _emotion_tiers(rows: pd.DataFrame) -> list[str]:
    """List the tiers that are named after emotions, or else those that mostly hold them."""
    if named := [name for name in rows["tier"].unique() if _EMOTION_TIER.search(fold_text(name))]:
        return named
    shares = rows["label"].map(is_known).groupby(rows["tier"], sort=False).mean()
    return shares.index[shares > 0.5].tolist()


def _speakers_at(stretches: pd.DataFrame, turns: pd.DataFrame) -> list[str]:
    """Name the speaker whose turn holds the middle of each stretch, if exactly one does."""

    def seconds(times: pd.Series) -> np.ndarray:
        by_clock = pd.to_timedelta(times.where(times.str.contains(":"))).dt.total_seconds()
        return pd.to_numeric(times, errors="coerce").fillna(by_clock).to_numpy()

    starts = seconds(turns["start"])
    ends = seconds(turns["end"])
    middles = (seconds(stretches["start"]) + seconds(stretches["end"])) / 2
    speakers = []
    for recording, middle in zip(stretches["id"], middles, strict=True):
        names = set(
            turns["label"][(turns["id"] == recording) & (starts <= middle) & (middle < ends)]
        )
        speakers.append(names.pop() if len(names) == 1 else "")
    return speakers
