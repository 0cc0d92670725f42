"""The kind `cascade:MODEL`: a text LLM that reads a transcript and a description of the voice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.models.chat import Request
from tonebench.records import Finding
from tonebench.systems.acoustic import FRAME_SECONDS, MIN_VOICED, VOICED_PERIODICITY, contours
from tonebench.systems.endpoint import (
    DROP,
    ENDPOINT_OPTIONS,
    KEY_ENV,
    RETRIES,
    SET,
    TIMEOUT,
    open_endpoint,
)
from tonebench.systems.llm import LOCAL_OPTIONS, open_local_chat
from tonebench.systems.prompted import LIKELIHOOD, PROMPT, Prompted, refuse_options
from tonebench.systems.specification import EXPOSURE, Kind, Option, Specification, switch

_SILENCE_DB = -90
_PAUSE_SECONDS = 0.25

_ASR = Option("asr", str, "openai/whisper-base")
_WORDS_ONLY = switch("words")


class Cascade(Prompted):
    """A text model, given Whisper's transcript and, unless `+words`, a description of the voice."""

    def __init__(self, spec: Specification) -> None:
        if spec.endpoint:
            refuse_options(spec, [LIKELIHOOD], needs="a local model")
            chat = open_endpoint(spec)
            options = [*ENDPOINT_OPTIONS, _WORDS_ONLY]
        else:
            refuse_options(spec, [TIMEOUT, RETRIES, KEY_ENV, SET, DROP], needs="an endpoint")
            chat = open_local_chat(spec, takes_audio=False)
            options = [*LOCAL_OPTIONS, _WORDS_ONLY, LIKELIHOOD]

        from tonebench.models.transcriber import Transcriber

        asr = Specification("asr", spec.value(_ASR))  # whose title has no parent folders
        self._transcriber = Transcriber(asr.model)
        self._describes_voice = not spec.value(_WORDS_ONLY)
        self._descriptions: dict[str, str] = {}  # by audio hash

        method = f"the text model {spec.title}, given a transcript by {asr.title}"
        if self._describes_voice:
            method += " and a measured description of the voice"
        super().__init__(spec, chat, method, options, spec.exposure)

    def requests(self, clips: pd.DataFrame, text: str) -> list[Request]:
        audio_hashes = clips["audio_hash"]
        new = clips[[audio_hash not in self._descriptions for audio_hash in audio_hashes]]
        transcripts = self._transcriber.transcripts(new)
        for clip, transcript in zip(new.itertuples(), transcripts, strict=True):
            self._descriptions[clip.audio_hash] = self._describe(clip, transcript)
        descriptions = [self._descriptions[audio_hash] for audio_hash in audio_hashes]
        return [Request(f"{description}\n\n{text}") for description in descriptions]

    def _describe(self, clip: Clip, transcript: str) -> str:
        lines = ["You cannot hear the clip, so here is a record of it.", f'Words: "{transcript}"']
        if self._describes_voice:
            lines.append(f"Voice: {describe_voice(samples_of(clip), transcript)}.")
        return "\n".join(lines)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from super().findings(audit, tested)
        yield from self._transcriber.findings(tested, audit.corpus.name)

    def provenance(self) -> dict[str, object]:
        return super().provenance() | {"transcriber": self._transcriber.recipe}


def describe_voice(samples: np.ndarray, transcript: str) -> str:
    """Put a clip's measured loudness, pitch, pace and pauses into words."""
    frames = contours(samples)
    level = float(np.percentile(frames["level"], 75))
    if level < _SILENCE_DB:
        return "silence"
    loudness = _grade(level, (-35, -20), ("quiet", "moderately loud", "loud"))
    parts = [f"{loudness} ({level:.0f} dBFS)", *_describe_pitch(frames)]

    words = len(transcript.split())
    if words > 1:
        seconds = (np.ptp(frames["index"]) + 1) * FRAME_SECONDS
        rate = words / seconds
        pace = _grade(rate, (2, 3.5), ("slow", "ordinary", "fast"))
        parts.append(f"{pace} pace ({rate:.1f} words a second)")

    gap_seconds = np.diff(frames["index"]) * FRAME_SECONDS
    parts.append(f"pauses: {np.count_nonzero(gap_seconds > _PAUSE_SECONDS)}")
    return "; ".join(parts)


def _describe_pitch(frames: dict[str, np.ndarray]) -> list[str]:
    voiced = frames["periodicity"] > VOICED_PERIODICITY
    if voiced.sum() < MIN_VOICED:
        return ["no measurable pitch"]
    low, median, high = np.percentile(frames["pitch"][voiced], [10, 50, 90])
    semitones = 12 * np.log2(high / low)
    periodicity = float(frames["periodicity"][voiced].mean())

    height = _grade(median, (120, 230), ("low", "medium", "high"))
    intonation = _grade(semitones, (3, 8), ("flat", "ordinary", "lively"))
    quality = _grade(periodicity, (0.75, 0.9), ("rough or breathy", "ordinary", "clear"))
    return [
        f"{height} pitch ({median:.0f} Hz)",
        f"{intonation} intonation ({semitones:.0f} semitones)",
        f"{quality} voice",
    ]


def _grade(value: float, bounds: tuple[float, float], words: tuple[str, str, str]) -> str:
    """Choose the word for a value below, between or above two bounds.

    The bounds are rough conventions for adult speech, and are fitted to no corpus.
    """
    return words[int(np.searchsorted(bounds, value))]


KIND = Kind(
    usage="cascade:MODEL",
    description=(
        "a text LLM, local or MODEL@URL, given a Whisper transcript and a measured description of "
        "the voice; +words leaves the description out"
    ),
    build=Cascade,
    options=(PROMPT, EXPOSURE, *ENDPOINT_OPTIONS, KEY_ENV, LIKELIHOOD, _ASR, _WORDS_ONLY),
)
