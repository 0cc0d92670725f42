"""Each system's reply to each item, checked before any request is paid for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tonebench.corpora.inspection import inspect_clips, inspect_videos
from tonebench.corpora.references import FIELDS, References
from tonebench.errors import InputError
from tonebench.progress import say
from tonebench.records import Finding
from tonebench.wording import count, listing, printable

_FACTS = {
    "audio": ["duration", "audio_hash", "silent"],
    "video": ["seconds", "size", "sound_starts", "video_hash"],
}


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
    """Join by id, and open all audio and video."""
    joined, findings = {}, list[Finding]()
    for system, rows in replies.items():
        rows, found = _joined(system, rows, references)
        joined[system], absent = with_media(system, rows, references.name, skip_unreadable)
        findings += found + absent
    for finding in findings:
        say(printable(f"{finding.severity}: {finding.message}"))
    return Exchanges(references, joined, findings)


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(
            f"Two systems are named {max(names, key=names.count)!r}. Write NAME=SYSTEM."
        )


def _joined(
    system: str, rows: pd.DataFrame, references: References
) -> tuple[pd.DataFrame, list[Finding]]:
    ids, name = references.turns["id"], references.name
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
    rows = rows.set_index("id").reindex(references.rows["id"]).reset_index()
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
    if "written_cause" in rows and len(chosen := rows.dropna(subset="written_cause")):
        start = f"The written reply of {system} failed ({chosen['written_cause'].iloc[0]}) for"
        findings += _named("missing_predictions", name, chosen["id"], start, "which score 0")
    return rows, findings


def _named(kind: str, corpus: str, ids: pd.Series, start: str, end: str) -> list[Finding]:
    message = f"{start} {count(len(ids), 'id')}, {end}: {listing(ids, limit=5)}."
    return [Finding(kind, "warning", corpus, message, tuple(ids))] * bool(len(ids))


def with_media(
    owner: str, rows: pd.DataFrame, corpus: str, skip: bool
) -> tuple[pd.DataFrame, list[Finding]]:
    """The rows with what their files hold. A video's own sound serves where there is no audio."""
    findings: list[Finding] = []
    for kind in ("video", "audio"):
        if kind not in rows:
            continue
        paths = rows[rows[kind] != ""][[kind]].set_axis(["path"], axis="columns")
        facts = inspect_videos(paths) if kind == "video" else inspect_clips(paths)
        if len(broken := facts["problem"][facts["problem"] != ""]) and not skip:
            reasons = (f"{rows['id'][row]} ({problem})" for row, problem in broken.items())
            raise InputError(
                f"Cannot read the {kind} of {owner} for {listing(reasons, 10, '; ')}. Repair it, "
                "or set skip_unreadable to count it as no reply."
            )
        rows = rows.join(facts.drop(index=broken.index)[_FACTS[kind]])
        if kind == "video" and (has_sound := rows["sound_starts"].notna()).any():
            given = rows.get("audio", pd.Series("", rows.index))
            rows = rows.assign(audio=given.mask(has_sound & (given == ""), rows["video"]))
        absent = rows["id"][rows[f"{kind}_hash"].isna() & (rows["status"] == "ok")]
        start = f"The {kind} of {owner} is missing for"
        findings += _named(f"missing_{kind}", corpus, absent, start, "which count as no reply")
    return rows, findings


def clips_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The replies that have sound, as audited clips."""
    return (
        rows.dropna(subset="audio_hash")
        .rename(columns={"audio": "path"})
        .astype({"duration": float})
    )
