"""What a reader should know about predictions for unlabelled audio."""

from collections.abc import Iterator

import pandas as pd

from tonebench.corpora.checks import check_readable
from tonebench.media.audio import TOO_LONG_FOR_A_CLIP
from tonebench.records import Finding, Severity
from tonebench.systems.distance import USUAL_SHARE
from tonebench.systems.system import System
from tonebench.wording import count, listing

_LONG_SECONDS = 60
_WORRYING_SHARE = 0.1  # of clips that are out of distribution


def check_rows(
    name: str, system: System, rows: pd.DataFrame, is_timeline: bool
) -> Iterator[Finding]:
    """Report what got no answer, and answers that are not to be trusted."""

    def finding(kind: str, severity: Severity, message: str, clips: pd.DataFrame) -> Finding:
        return Finding(kind, severity, name, message, tuple(clips["id"]))

    unreadable = rows[rows["status"] == "unreadable"]
    reasons = unreadable.assign(problem=unreadable["reason"])
    yield from check_readable(name, reasons, [], skipped=False)

    if len(silent := rows[rows["status"] == "silent"]):
        message = f"No sound, and so no answer: {listing(silent['id'])}."
        yield finding("silent", "warning", message, silent)
    if len(unparsed := rows[rows["status"].isin(["unparsed", "missing"])]):
        message = f"{system.name} gave no answer for {count(len(unparsed), 'clip')}."
        yield finding("no_answer", "warning", message, unparsed)

    if is_timeline:
        is_idle = (rows["status"] == "no_speech").groupby(rows["recording"]).transform("all")
        if len(idle := rows[is_idle]):
            message = f"No speech was found in {listing(idle['recording'].unique())}."
            yield finding("no_speech", "warning", message, idle.drop_duplicates("recording"))
    else:
        is_long = rows["end"] - rows["start"] > _LONG_SECONDS
        if len(long := rows[is_long | rows["reason"].eq(TOO_LONG_FOR_A_CLIP)]):
            message = (
                f"One answer says little about over {_LONG_SECONDS} s of audio "
                f"({listing(long['id'], 3)}). Ask for a timeline, with --timeline."
            )
            yield finding("long_clips", "warning", message, long)

    if system.saved and system.saved.description.get("synthetic"):
        message = f"{system.name} was trained on synthetic speech, and may fail on real voices."
        yield finding("trained_on_synthetic", "warning", message, rows[:0])

    answered = rows[rows["status"] == "ok"]
    if "distance" in rows and len(far := answered[answered["out_of_distribution"]]):
        is_many = len(far) > _WORRYING_SHARE * len(answered)
        message = (
            f"{len(far):,} of {count(len(answered), 'answer')} are about audio that lies far from "
            f"what {system.name} was trained on, where {1 - USUAL_SHARE:.1%} would be usual. Do "
            "not trust those, however confident: see the column out_of_distribution."
        )
        yield finding("out_of_distribution", "warning" if is_many else "info", message, far)
    if "distance" not in rows and len(answered):
        message = (
            f"{system.name} has no summary of its training features, so audio unlike them is not "
            "flagged. A probe that this tonebench trains has one."
        )
        yield finding("distance_unknown", "info", message, rows[:0])
