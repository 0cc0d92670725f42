"""Sound and video that a function returns, as files in the cache."""

import hashlib
import io
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tonebench.cache import cache_folder, hash_file, write_whole
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE


def store_sound(sound: Any, source: str) -> str:
    """From a path, 16 kHz samples, or (samples, rate). A file is copied, as it may be reused."""
    try:
        if isinstance(sound, str | os.PathLike):
            content = Path(sound).read_bytes()
        else:
            samples, rate = sound if isinstance(sound, tuple) else (sound, SAMPLE_RATE)
            samples, wav = np.asarray(samples).squeeze(), io.BytesIO()
            subtype = "FLOAT" if samples.dtype.kind == "f" else "PCM_16"
            soundfile.write(wav, samples, int(rate), subtype, format="AU")
            content = wav.getvalue()
        path = cache_folder().absolute() / "spoken" / hashlib.sha256(content).hexdigest()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot keep the audio of {source} ({type(error).__name__}). It must be a "
            "file, 16 kHz "
            "samples, or (samples, rate)."
        ) from error
    return str(path)


def store_video(video: Any, source: str) -> str:
    """A copy of the file, since the function may write its next reply to the same one."""
    try:
        path = cache_folder().absolute() / "filmed" / hash_file(Path(video))
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copyfile(video, path.with_name(f".{uuid.uuid4().hex}"))).replace(path)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot keep the video of {source} ({type(error).__name__}). It must be a file."
        ) from error
    return str(path)
