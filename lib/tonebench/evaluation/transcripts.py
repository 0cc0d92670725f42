"""What each spoken reply says, by Whisper."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.evaluation.exchanges import Exchanges, clips_of
from tonebench.metrics.transcripts import is_chinese
from tonebench.protocols.part import Part


def transcribe(exchanges: Exchanges, asr: str) -> tuple[Exchanges, Part]:
    """Add `transcript` to the replies that have audio. Silence has an empty one."""
    if not (spoken := [name for name, rows in exchanges.replies.items() if "audio" in rows]):
        return exchanges, Part()
    from tonebench.models.transcriber import Transcriber

    transcriber, items = Transcriber(asr), exchanges.references.rows
    guessed = np.where((items["text"] + items["question"]).map(is_chinese), "Chinese", "")
    language = items["language"].where(items["language"] != "", guessed)
    replies = dict(exchanges.replies)
    for name in spoken:
        clips = clips_of(replies[name].assign(language=language))
        texts = pd.Series(transcriber.transcripts(clips), clips.index, dtype="str")
        replies[name] = replies[name].assign(transcript=texts).fillna({"transcript": ""})
    facts = {"asr": {"model": transcriber.title} | transcriber.recipe}
    return replace(exchanges, replies=replies), Part(provenance=facts)
