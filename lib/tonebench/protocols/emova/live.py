"""Putting the questions to assistants that run live."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.references import audio_by_id
from tonebench.errors import InputError
from tonebench.evaluation.exchanges import Exchanges, check, require_distinct
from tonebench.protocols.emova.voice import open_voice
from tonebench.records import Finding
from tonebench.systems.assistant import Assistant
from tonebench.wording import count, listing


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
    require_distinct([*exchanges.replies, *(assistant.name for assistant in assistants)])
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
