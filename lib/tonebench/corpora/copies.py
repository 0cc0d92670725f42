"""Which clips hold the same recording, exactly or after re-encoding."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import samples_of
from tonebench.media import fingerprint


def recording_ids(clips: pd.DataFrame) -> pd.Series:
    """Give each inspected clip a value that it shares with its copies and with no other clip.

    Fingerprints propose pairs of clips, and the correlation of their samples decides. The value is
    the lowest `audio_hash` among the copies.
    """
    sounds = distinct_sounds(clips)
    hashes = sounds["audio_hash"].tolist()
    cache = Cache("correlations", {"rules": 1})
    copies = DisjointSet()
    for first_row, second_row in fingerprint.similar_pairs(fingerprints_of(sounds)):
        first = hashes[first_row]
        second = hashes[second_row]
        if first in copies and second in copies and copies.connected(first, second):
            continue
        key = hash_of([first, second])
        correlation = cache.get_json(key)
        if correlation is None:
            correlation = fingerprint.correlation(
                samples_of(sounds.iloc[first_row]), samples_of(sounds.iloc[second_row])
            )
            cache.put_json(key, correlation)
        if correlation >= fingerprint.MIN_CORRELATION:
            copies.add(first)
            copies.add(second)
            copies.merge(first, second)

    recording_of: dict[str, str] = {}
    for same in copies.subsets():
        recording_of |= dict.fromkeys(same, min(same))
    return clips["audio_hash"].map(lambda audio_hash: recording_of.get(audio_hash, audio_hash))


def has_copy_in(clips: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """Mark the inspected clips whose recording is also among the others."""
    recordings = recording_ids(pd.concat([clips, others], ignore_index=True))
    has_copy = recordings[: len(clips)].isin(recordings[len(clips) :])
    return has_copy.set_axis(clips.index)


def distinct_sounds(clips: pd.DataFrame) -> pd.DataFrame:
    """Return one inspected clip for each `audio_hash`, in that order, and no silent clip."""
    return clips[~clips["silent"]].drop_duplicates("audio_hash").sort_values("audio_hash")


def fingerprints_of(clips: pd.DataFrame) -> np.ndarray:
    """Return the fingerprints of inspected clips as a matrix of bytes, with a row for each."""
    packed = np.frombuffer(bytes.fromhex("".join(clips["fingerprint"])), np.uint8)
    return packed.reshape(-1, fingerprint.BYTES)
