"""Which clips hold the same recording, exactly or after re-encoding."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import samples_of
from tonebench.media import fingerprint


def recording_ids(clips: pd.DataFrame) -> pd.Series:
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
        if measured >= fingerprint.MIN_CORRELATION:
            same.add(first)
            same.add(second)
            same.merge(first, second)
    names = {sound: name for group in same.subsets() for name in [min(group)] for sound in group}
    return clips["audio_hash"].map(lambda sound: names.get(sound, sound))
