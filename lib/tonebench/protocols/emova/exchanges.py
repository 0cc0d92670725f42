"""Each system's reply to each item, checked before any request is paid for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.references import FIELDS, References, audio_by_id
from tonebench.errors import InputError
from tonebench.progress import say
from tonebench.records import Finding
from tonebench.systems.assistant import Assistant
from tonebench.systems.voice import open_voice
from tonebench.wording import count, listing, printable


@dataclass(frozen=True, eq=False, repr=False)
class Exchanges:
    """Each table of `replies` is in the references' order, with the columns that it was given."""

    references: References
    replies: dict[str, pd.DataFrame]
    findings: list[Finding]

    def __repr__(self) -> str:
        given = (
            f"{name}: {', '.join(rows.columns.intersection(FIELDS))}"
            for name, rows in self.replies.items()
        )
        return "\n".join([repr(self.references), *given, *(f.message for f in self.findings)])

    def fields(self, system: str) -> dict[str, Any]:
        """What all of a system's scores share."""
        named = {
            "system": system,
            "corpus": self.references.name,
            "condition": "none",
            "slice": "all",
        }
        return named | {"grouped_by": self.references.grouped_by, "exposure": "undeclared"}


def said(rows: pd.DataFrame) -> pd.Series | None:
    """The words that a system set out to speak."""
    return rows.get("text", rows.get("text_from_text"))


def check(
    references: References, replies: Mapping[str, pd.DataFrame], *, skip_unreadable: bool = False
) -> Exchanges:
    """Join by id, and open all audio."""
    joined, findings = {}, list[Finding]()
    for system, rows in replies.items():
        rows, found = _joined(system, rows, references)
        if "audio" in rows:
            rows, unheard = _inspected(system, rows, references.name, skip_unreadable)
            found += unheard
        joined[system], findings = rows, findings + found
    for finding in findings:
        say(printable(f"{finding.severity}: {finding.message}"))
    return Exchanges(references, joined, findings)


def _joined(
    system: str, rows: pd.DataFrame, references: References
) -> tuple[pd.DataFrame, list[Finding]]:
    ids, name = references.rows["id"], references.name
    if not (is_known := rows["id"].isin(ids)).all():  # a spreadsheet may have dropped leading zeros
        numbers = ids.str.replace(r"^0+(?=\d+$)", "", regex=True)
        restored = rows["id"].where(is_known, rows["id"].map(dict(zip(numbers, ids, strict=True))))
        if numbers.is_unique and not restored.dropna().duplicated().any():
            rows = rows.assign(id=restored.fillna(rows["id"]))
    strangers = rows["id"][~rows["id"].isin(ids)]
    if len(strangers) == len(rows):
        raise InputError(
            f"No id of {system} ({listing(strangers, 3)}) is one of {name} ({listing(ids, 3)})."
        )
    rows = rows.set_index("id").reindex(ids).reset_index()
    rows = rows.fillna({"status": "missing"} | dict.fromkeys(rows.columns.intersection(FIELDS), ""))
    findings = _named(
        "unmatched_predictions",
        name,
        strangers,
        f"The replies of {system} have",
        "for no known item",
    )
    for status, what in (
        ("missing", "is missing"),
        ("unparsed", "is not valid"),
        ("failed", "failed"),
    ):
        chosen = rows[rows["status"] == status]
        cause = f" ({chosen['cause'].iloc[0]})" if status == "failed" and len(chosen) else ""
        findings += _named(
            "missing_predictions",
            name,
            chosen["id"],
            f"The reply of {system} {what}{cause} for",
            "which score 0",
        )
    return rows, findings


def _named(kind: str, corpus: str, ids: pd.Series, start: str, end: str) -> list[Finding]:
    message = f"{start} {count(len(ids), 'id')}, {end}: {listing(ids, most=5)}."
    return [Finding(kind, "warning", corpus, message, tuple(ids))] * bool(len(ids))


def _inspected(
    system: str, rows: pd.DataFrame, corpus: str, skip: bool
) -> tuple[pd.DataFrame, list[Finding]]:
    spoken = rows[rows["audio"] != ""]
    facts = inspect_clips(spoken[["audio"]].rename(columns={"audio": "path"}))
    broken = facts["problem"][facts["problem"] != ""]
    if len(broken) and not skip:
        reasons = (f"{rows['id'][row]} ({problem})" for row, problem in broken.items())
        raise InputError(
            f"Cannot read the audio of {system} for {listing(reasons, 10, '; ')}. Repair "
            "it, or set "
            "skip_unreadable to count it as no reply."
        )
    rows = rows.join(facts.drop(index=broken.index)[["duration", "audio_hash", "silent"]])
    unheard = rows["id"][rows["audio_hash"].isna() & (rows["status"] == "ok")]
    start = f"The audio of {system} is missing for"
    return rows, _named("missing_audio", corpus, unheard, start, "which count as no reply")


def clips_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The replies that have sound, as audited clips."""
    return (
        rows.dropna(subset="audio_hash")
        .rename(columns={"audio": "path"})
        .astype({"duration": float})
    )


def run_live(
    exchanges: Exchanges,
    assistants: Sequence[Assistant],
    question_audio: Any,
    voice: Any,
    *,
    skip_unreadable: bool = False,
) -> Exchanges:
    """Ask each assistant. Questions without audio are spoken by `voice`, if there is one."""
    if not assistants:
        if not exchanges.replies:
            raise InputError("Give replies, or systems to run.")
        return exchanges
    names = [*exchanges.replies, *(assistant.name for assistant in assistants)]
    if len(set(names)) < len(names):
        raise InputError(
            f"Two systems are named {max(names, key=names.count)!r}. Write NAME=SYSTEM."
        )
    references, findings = exchanges.references, list(exchanges.findings)
    items = references.rows.copy()
    if question_audio is not None:
        items["question_audio"] = audio_by_id(question_audio, items["id"])
    if voice is not None:
        unspoken = items["question"][(items["question_audio"] == "") & (items["question"] != "")]
        items.loc[unspoken.index, "question_audio"] = unspoken.map(open_voice(voice))
        message = (
            f"A synthetic voice stands in for the speaker of {count(len(unspoken), 'question')}."
        )
        findings += [Finding("not_comparable", "warning", references.name, message)] * bool(
            len(unspoken)
        )
    _require_questions(items)
    live = {assistant.name: assistant.replies(items) for assistant in assistants}
    added = check(references, live, skip_unreadable=skip_unreadable)
    return replace(
        exchanges, replies=exchanges.replies | added.replies, findings=findings + added.findings
    )


def _require_questions(items: pd.DataFrame) -> None:
    spoken = items["question_audio"] != ""
    problems = inspect_clips(items[spoken][["question_audio"]].set_axis(["path"], axis="columns"))[
        "problem"
    ]
    faults = [f"{items['id'][row]} ({problem})" for row, problem in problems.items() if problem]
    faults += [f"{item} (no audio)" for item in items["id"][~spoken]] if spoken.any() else []
    faults += [f"{item} (no question)" for item in items["id"][~spoken & (items["question"] == "")]]
    faults += [
        f"{i.id} (no image file)"
        for i in items.itertuples()
        if i.image and not Path(i.image).is_file()
    ]
    if faults:
        raise InputError(
            f"Cannot ask {count(len(faults), 'question')}: {listing(faults, 10, '; ')}."
        )
