"""Dialogue turns with each system's replies, checked before any request is paid for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from tonebench.corpora.inspection import inspect_clips, inspect_videos
from tonebench.corpora.joining import match_keys
from tonebench.corpora.references import FIELDS, References
from tonebench.errors import InputError
from tonebench.evaluation.recording import record_run
from tonebench.metrics.transcripts import is_chinese
from tonebench.progress import say
from tonebench.records import Finding, Json, Record, ScoreRow, Severity, without_paths
from tonebench.wording import count, listing, printable

_MEDIA_COLUMNS = {
    "audio": ["duration", "audio_hash", "silent"],
    "video": ["seconds", "size", "sound_starts", "video_hash"],
}
_FAULTS = {"missing": "is missing", "unparsed": "is not valid", "failed": "failed"}
_KANA_OR_HANGUL = re.compile(r"[\u3041-\u3096\u30a1-\u30fa\uac00-\ud7a3]")


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    """The items that systems were asked, with each system's replies to them.

    Attributes:
        references: The items, with their true replies.
        replies: A table for each system, with the same rows and index as `references.rows`. It has
            `id`, `status`, the fields that the system gave, and what its audio and video hold.
        findings: The ids that did not match, and the replies and files that are missing.
    """

    references: References
    replies: dict[str, pd.DataFrame]
    findings: list[Finding]

    def __repr__(self) -> str:
        lines = [repr(self.references)]
        for system, rows in self.replies.items():
            lines.append(f"{system}: {', '.join(rows.columns.intersection(FIELDS))}")
        return "\n".join(lines + [finding.message for finding in self.findings])

    def key(self, system: str, metric: str) -> ScoreRow:
        """Return a row of scores or of comparisons on these items, but for its numbers."""
        return {
            "system": system,
            "corpus": self.references.name,
            "condition": "none",
            "slice": "all",
            "metric": metric,
            "grouped_by": self.references.grouped_by,
            "exposure": "undeclared",
        }

    def finding(
        self, kind: str, message: str, severity: Severity = "warning", ids: Iterable[str] = ()
    ) -> Finding:
        return Finding(kind, severity, self.references.name, message, tuple(ids))


def text_of(rows: pd.DataFrame) -> pd.Series | None:
    """Return the words that a system set out to speak, if it gave any."""
    return rows.get("text", rows.get("text_from_text"))


def clips_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the replies that have audio, as audited clips."""
    clips = rows.dropna(subset="audio_hash").rename(columns={"audio": "path"})
    return clips.astype({"duration": float})


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InputError(f"Two systems are named {repeated!r}. Write NAME=SYSTEM.")


def check(
    references: References, replies: Mapping[str, pd.DataFrame], *, skip_unreadable: bool = False
) -> Replies:
    """Join each system's replies to the items by id, and open all their audio and video.

    Args:
        references: What `read_references` returns.
        replies: What `read_replies` returns.
        skip_unreadable: Whether to count an unreadable file as no reply, and go on.

    Returns:
        The items with their replies, and findings about them, which are also printed.

    Example:
        ```python
        exchanges = emova.check(items, tables)
        ```
    """
    joined = {}
    findings: list[Finding] = []
    for system, rows in replies.items():
        rows, of_ids = _join(system, rows, references)
        findings += [*of_ids, *_unusable_replies(system, rows, references.name)]
        joined[system], of_files = open_media(system, rows, references.name, skip_unreadable)
        findings += of_files
    for finding in findings:
        say(printable(f"{finding.severity}: {finding.message}"))
    return Replies(references, joined, findings)


def match_ids(keys: pd.Series, references: References) -> pd.Series:
    """Return the id of the turn that each key names, or NaN. No turn is given two keys.

    Exact ids come first, then numbers that have lost their leading zeros, then other spellings.
    """
    turns = references.turns[["id"]]
    ids = keys.where(keys.isin(turns["id"]))
    numbers = keys[keys.str.fullmatch("0|[1-9][0-9]*")]
    numbered_turns = turns[turns["id"].str.isdecimal()]
    for pending, candidates in ((numbers, numbered_turns), (keys, turns)):
        pending = pending[ids[pending.index].isna()]
        if pending.empty or candidates.empty:
            continue
        with suppress(InputError):  # if a key fits several turns, the spelling is not to be trusted
            positions = match_keys(pending, candidates, references.name)
            matched = candidates["id"].array.take(positions, allow_fill=True)
            matched = pd.Series(matched, pending.index).drop_duplicates(keep=False)
            ids = ids.fillna(matched[~matched.isin(ids)])
    return ids


def _join(
    system: str, rows: pd.DataFrame, references: References
) -> tuple[pd.DataFrame, list[Finding]]:
    """Put the rows in the references' order, with an empty row for an item that has none."""
    corpus = references.name
    rows = rows.reset_index(drop=True)
    keys = rows["id"].astype("str")
    ids = match_ids(keys, references).dropna()
    if ids.empty:
        known = listing(references.turns["id"], 3)
        raise InputError(f"No id of {system} ({listing(keys, 3)}) is one of {corpus} ({known}).")

    findings = []
    inexact = ids.index[ids != keys[ids.index]]
    if len(inexact):
        example = f"{without_paths(keys[inexact[0]])!r} as {ids[inexact[0]]!r}"
        message = (
            f"{system} names {count(len(inexact), 'item')} in another way, and was joined by "
            f"path, stem or number: for example {example}."
        )
        findings.append(Finding("ids_matched", "info", corpus, message))
    unmatched = keys.drop(ids.index)
    opening = f"The replies of {system} have"
    findings += _name_ids("unmatched_predictions", corpus, opening, unmatched, "for no known item")

    rows = rows.loc[ids.index].assign(id=ids)
    rows = rows.set_index("id").reindex(references.rows["id"]).reset_index()
    blanks = dict.fromkeys(rows.columns.intersection(FIELDS), "")
    return rows.fillna({"status": "missing"} | blanks), findings


def _unusable_replies(system: str, rows: pd.DataFrame, corpus: str) -> Iterator[Finding]:
    """Name the faulty replies. A live assistant's to the written questions have own columns."""
    for prefix, noun in (("", "reply"), ("written_", "written reply")):
        if f"{prefix}status" not in rows:
            continue
        for status, fault in _FAULTS.items():
            faulty = rows[rows[f"{prefix}status"] == status]
            if status == "failed" and len(faulty):
                fault += f" ({faulty[f'{prefix}cause'].iloc[0]})"
            ids = faulty["id"]
            opening = f"The {noun} of {system} {fault} for"
            yield from _name_ids("missing_predictions", corpus, opening, ids, "which score 0")
        if f"{prefix}ending" in rows:
            ids = rows["id"][rows[f"{prefix}ending"] == "cut off"]
            opening = f"The {noun} of {system} was cut off for"
            ending = "at the limit that +tokens raises"
            yield from _name_ids("replies_cut_off", corpus, opening, ids, ending)


def _name_ids(kind: str, corpus: str, opening: str, ids: pd.Series, ending: str) -> list[Finding]:
    """Warn of these ids, if there are any."""
    if ids.empty:
        return []
    message = f"{opening} {count(len(ids), 'id')}, {ending}: {listing(ids, limit=5)}."
    return [Finding(kind, "warning", corpus, message, tuple(ids))]


def open_media(
    owner: str,
    rows: pd.DataFrame,
    corpus: str,
    skip_unreadable: bool,
    if_missing: str = "which count as no reply",
) -> tuple[pd.DataFrame, list[Finding]]:
    """Add what the rows' files hold. A video's sound track serves where there is no audio."""
    findings = []
    for kind, inspect in (("video", inspect_videos), ("audio", inspect_clips)):
        if kind not in rows:
            continue
        inspected = inspect(rows[kind][rows[kind] != ""].to_frame("path"))
        problems = inspected["problem"][inspected["problem"] != ""]
        if len(problems) and not skip_unreadable:
            reasons = [f"{rows['id'][row]} ({problem})" for row, problem in problems.items()]
            raise InputError(
                f"Cannot read the {kind} of {owner} for {listing(reasons, 10, '; ')}. Repair it, "
                "or set skip_unreadable to count it as no reply."
            )
        rows = rows.join(inspected.drop(index=problems.index)[_MEDIA_COLUMNS[kind]])
        if kind == "video" and rows["sound_starts"].notna().any():
            audio = rows.get("audio", pd.Series("", rows.index))
            use_video = rows["sound_starts"].notna() & (audio == "")
            rows = rows.assign(audio=audio.mask(use_video, rows["video"]))
        missing = rows["id"][rows[f"{kind}_hash"].isna() & (rows["status"] == "ok")]
        opening = f"The {kind} of {owner} is missing for"
        findings += _name_ids(f"missing_{kind}", corpus, opening, missing, if_missing)
    return rows, findings


def transcribe(exchanges: Replies, asr: str) -> tuple[Replies, Record]:
    """Transcribe the replies that have audio.

    Args:
        exchanges: What `check` or `run_live` returns.
        asr: A Whisper model's hub id or folder.

    Returns:
        The replies with a `transcript` column, which is empty for silence, and a record of the
        model that made it, with a finding if that model does not know an item's `language`.

    Example:
        ```python
        exchanges, transcription = emova.transcribe(exchanges, "openai/whisper-base")
        ```
    """
    spoken = {system: rows for system, rows in exchanges.replies.items() if "audio" in rows}
    if not spoken:
        return exchanges, Record()
    from tonebench.models.transcriber import Transcriber

    transcriber = Transcriber(asr)
    items = exchanges.references.rows
    guessed = (items["text"] + items["question"]).map(_guess_language)
    language = items["language"].where(items["language"] != "", guessed)
    replies = dict(exchanges.replies)
    for system, rows in spoken.items():
        clips = clips_of(rows.assign(language=language))
        transcripts = pd.Series(transcriber.transcripts(clips), clips.index, dtype="str")
        replies[system] = rows.assign(transcript=transcripts).fillna({"transcript": ""})
    provenance = {"asr": {"model": transcriber.title, **transcriber.recipe}}
    findings = transcriber.findings(items.assign(language=language), exchanges.references.name)
    return replace(exchanges, replies=replies), Record(findings=findings, provenance=provenance)


def _guess_language(text: str) -> str:
    """Return Chinese, or "" for Whisper to detect. Japanese and Korean use Han characters too."""
    return "Chinese" if is_chinese(text) and not _KANA_OR_HANGUL.search(text) else ""


def record_replies(
    benchmark: str,
    turns: Replies,
    systems: Json,
    steps: Record,
    findings: list[Finding],
    parameters: Mapping[str, object],
) -> Record:
    """Record a whole run. `systems` is their provenance, and `findings` go before all others."""
    provenance = {"corpus": turns.references.provenance(), "systems": systems}
    findings = [*findings, *turns.references.findings, *turns.findings]
    opening = Record(findings=findings, provenance=provenance)
    seed = Record(provenance={"seed": parameters.get("seed")})  # even if nothing could be scored
    run = record_run(benchmark, [opening, steps, seed], parameters)
    return replace(run, measures=pd.DataFrame()) if run.aggregates_only else run
