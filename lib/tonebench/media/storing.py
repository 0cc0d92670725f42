"""Keep the sound or video that a user's function returns, as a file in the cache.

A file is copied, since the function may write its next reply to the same one.
"""

import hashlib
import io
import os
import shutil
from pathlib import Path

import numpy as np
import soundfile

from tonebench.cache import cache_folder, hash_file, partial_file, write_whole
from tonebench.errors import InputError
from tonebench.folders import writing
from tonebench.media.audio import SAMPLE_RATE


def store_sound(sound: object, source: str) -> str:
    """Store a file, 16 kHz samples or (samples, rate), and return the path of the copy."""
    try:
        content = _sound_as_bytes(sound)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot keep the audio of {source} ({type(error).__name__}). "
            "It must be a file, 16 kHz samples, or (samples, rate)."
        ) from error
    with writing(cache_folder()):
        path = _path_in_cache("spoken", hashlib.sha256(content).hexdigest())
        write_whole(path, content)
    return str(path)


def store_video(video: str | os.PathLike[str], source: str) -> str:
    """Store a file, and return the path of the copy."""
    try:
        path = _path_in_cache("filmed", hash_file(Path(video)))
        with partial_file(path) as partial:
            shutil.copyfile(video, partial)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot keep the video of {source} ({type(error).__name__}). It must be a file."
        ) from error
    return str(path)


def _sound_as_bytes(sound: object) -> bytes:
    """Return a file's content, or samples as an AU file."""
    if isinstance(sound, str | os.PathLike):
        return Path(sound).read_bytes()
    rate = SAMPLE_RATE
    if isinstance(sound, tuple):
        sound, rate = sound
    samples = np.asarray(sound).squeeze()
    subtype = "FLOAT" if samples.dtype.kind == "f" else "PCM_16"
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, int(rate), subtype, format="AU")
    return encoded.getvalue()


def _path_in_cache(kind: str, name: str) -> Path:
    """Return where a file belongs, and make its folder."""
    folder = cache_folder().absolute() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name
