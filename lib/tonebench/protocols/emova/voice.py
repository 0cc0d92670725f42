"""A text-to-speech voice for questions that exist only in writing."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tonebench.errors import InputError
from tonebench.media.storing import store_sound
from tonebench.metrics.transcripts import is_chinese
from tonebench.systems.function import import_function


def open_voice(voice: Any) -> Callable[[str], str]:
    """From text to the path of its speech."""
    kind, _, name = ("python", "", "") if callable(voice) else str(voice).partition(":")
    if kind == "python":
        speak = voice if callable(voice) else import_function(name)
        return lambda text: store_sound(speak(text), "the voice")
    if kind != "espeak":
        raise InputError(
            f"The voice {voice!r} is not espeak, espeak:NAME or python:module.function."
        )
    if not shutil.which("espeak-ng"):
        raise InputError("The voice espeak needs the program espeak-ng on PATH.")
    return lambda text: _espeak(text, name or ("cmn" if is_chinese(text) else "en-us"))


def _espeak(text: str, voice: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "espeak-ng",
            "-v",
            voice,
            "-w",
            wav := str(Path(folder, "speech.wav")),
            "--stdin",
        ]
        if subprocess.run(command, input=text.encode(), capture_output=True).returncode:
            raise InputError(f"espeak-ng has no voice {voice!r}. `espeak-ng --voices` lists them.")
        return store_sound(wav, "espeak-ng")
