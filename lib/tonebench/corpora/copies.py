"""Which clips hold the same recording, exactly or after re-encoding."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from tonebench.cache import Cache, hash_of
from tonebench.errors import InputError
from tonebench.media import fingerprint
from tonebench.media.audio import AudioError, Span, read_audio


def span_of(clip: Any) -> Span | None:
    """Where in its file a row of clips lies, if it is not the whole file."""
    start, end = (float(getattr(clip, name, np.nan)) for name in ("start", "end"))
    return None if np.isnan(start) else (start, end)


def samples_of(clip: Any) -> np.ndarray:
    """The sound of a row of audited clips, which under a condition has a way to render itself."""
    if callable(render := getattr(clip, "render", None)):
        return render()
    try:
        audio = read_audio(Path(clip.path), span_of(clip))
    except AudioError as error:
        raise InputError(f"{clip.path} can no longer be read: {error}.") from error
    if audio.content_hash != clip.audio_hash:
        raise InputError(f"{clip.path} has changed since it was audited. Run the audit again.")
    return audio.samples


def recordings(clips: pd.DataFrame) -> pd.Series:
    """For each inspected clip, a value that it shares with its copies and with no other clip."""
    sounds = clips[~clips["silent"]].drop_duplicates("audio_hash").sort_values("audio_hash")
    hashes = sounds["audio_hash"].tolist()
    prints = np.frombuffer(bytes.fromhex("".join(sounds["fingerprint"])), np.uint8)
    cache, same = Cache("correlations", {"rules": 1}), DisjointSet()
    for pair in fingerprint.similar_pairs(prints.reshape(-1, fingerprint.BITS // 8)):
        first, second = (hashes[row] for row in pair)
        if first in same and second in same and same.connected(first, second):
            continue
        if (measured := cache.get_json(key := hash_of([first, second]))) is None:
            measured = fingerprint.correlation(*map(samples_of, sounds.iloc[[*pair]].itertuples()))
            cache.put_json(key, measured)
        if measured >= fingerprint.LEAST_CORRELATION:
            same.add(first)
            same.add(second)
            same.merge(first, second)
    names = {sound: name for group in same.subsets() for name in [min(group)] for sound in group}
    return clips["audio_hash"].map(lambda sound: names.get(sound, sound))
