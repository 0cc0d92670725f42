"""A text-to-speech voice for questions that exist only in writing."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

from tonebench.errors import InputError
from tonebench.media.storing import store_sound
from tonebench.metrics.transcripts import is_chinese
from tonebench.systems.function import find_function
from tonebench.systems.registry import KindTable, SystemSource, open_all
from tonebench.systems.specification import PYTHON, Kind, Specification

Voice: TypeAlias = Callable[[str], str]  # from text to the path of its speech


def open_voice(voice: SystemSource) -> Voice:
    """Open `espeak`, `espeak:NAME`, `python:module.function` or a function from text to sound."""
    [opened] = open_all([voice], _VOICES)
    return opened


def _open_function(spec: Specification) -> Voice:
    speak = find_function(spec)
    return lambda text: store_sound(speak(text), "the voice")


def _open_espeak(spec: Specification) -> Voice:
    if not shutil.which("espeak-ng"):
        raise InputError("The voice espeak needs the program espeak-ng on PATH.")
    return partial(_speak_with_espeak, spec.model)


def _speak_with_espeak(voice: str, text: str) -> str:
    """Return the path of the text's speech. With no voice named, it is Mandarin or English."""
    if not voice:
        voice = "cmn" if is_chinese(text) else "en-us"
    with tempfile.TemporaryDirectory() as folder:
        wav = str(Path(folder, "speech.wav"))
        command = ["espeak-ng", "-v", voice, "-w", wav, "--stdin"]
        process = subprocess.run(command, input=text.encode(), capture_output=True)
        if process.returncode:
            raise InputError(f"espeak-ng has no voice {voice!r}. `espeak-ng --voices` lists them.")
        return store_sound(wav, "espeak-ng")


# Neither kind has options, so a plus stays in the name of a voice such as en+whisper.
_VOICES = KindTable(
    "voice",
    {
        "espeak": Kind("espeak[:NAME]", "a voice of espeak-ng", _open_espeak, model="optional"),
        PYTHON: Kind("python:module.function", "your function from text to sound", _open_function),
    },
)
