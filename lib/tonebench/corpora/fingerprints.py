"""What can be kept of some clips, in place of their audio, to recognise copies of them later."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import safetensors.numpy

from tonebench.cache import Cache
from tonebench.corpora.copies import distinct_sounds, fingerprints_of
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.corpora.inspection import each_file
from tonebench.media import fingerprint, signature

_WIDTHS = {"fingerprints": fingerprint.BYTES, "signatures": signature.BYTES}


@dataclass(frozen=True, eq=False, repr=False)
class StoredFingerprints:
    """Two matrices of bytes, each with a row for each recording.

    As in the audit, `fingerprints` propose pairs of clips. `signatures` then decide, where the
    audit would correlate the samples.
    """

    fingerprints: np.ndarray
    signatures: np.ndarray

    @classmethod
    def of(cls, clips: pd.DataFrame) -> "StoredFingerprints":
        """Describe inspected clips. This decodes those whose signatures are not in the cache."""
        sounds = distinct_sounds(clips)
        return cls(fingerprints_of(sounds), _signatures_of(sounds))

    @classmethod
    def from_bytes(cls, content: bytes) -> "StoredFingerprints":
        """Read what `to_bytes` wrote. Anything else raises a ValueError that says what is wrong."""
        try:
            arrays = safetensors.numpy.load(content)
        except (safetensors.SafetensorError, KeyError) as error:
            raise ValueError("its fingerprints are not in the safetensors format") from error
        for name, width in _WIDTHS.items():
            array = arrays.get(name)
            if array is None or array.dtype != np.uint8 or array.shape[1:] != (width,):
                raise ValueError(f"its {name} are not rows of {width} bytes")
        if len(arrays["fingerprints"]) != len(arrays["signatures"]):
            raise ValueError("it does not have a signature for each of its fingerprints")
        return cls(arrays["fingerprints"], arrays["signatures"])

    def to_bytes(self) -> bytes:
        """Return the content of a safetensors file."""
        arrays = {"fingerprints": self.fingerprints, "signatures": self.signatures}
        return safetensors.numpy.save(arrays)

    def recognises(self, clips: pd.DataFrame) -> pd.Series:
        """Mark the inspected clips that are copies of a stored one.

        Only clips whose fingerprint is like a stored one are decoded.
        """
        sounds = distinct_sounds(clips)
        is_candidate = np.zeros(len(sounds), bool)
        for rows, _ in fingerprint.similar_between(fingerprints_of(sounds), self.fingerprints):
            is_candidate[rows] = True
        candidates = sounds[is_candidate]

        # Clips from one room can make millions of pairs, so they are found again and not kept.
        pairs = fingerprint.similar_between(fingerprints_of(candidates), self.fingerprints)
        signatures = _signatures_of(candidates)
        is_copy = np.zeros(len(candidates), bool)
        for rows, stored_rows in pairs:
            is_open = ~is_copy[rows]
            rows = rows[is_open]
            stored = self.signatures[stored_rows[is_open]]
            is_copy[rows] = signature.is_same_recording(signatures[rows], stored)
        return clips["audio_hash"].isin(candidates["audio_hash"][is_copy])


def _signatures_of(sounds: pd.DataFrame) -> np.ndarray:
    cache = Cache("signatures", {"rules": 1})

    def signature_of(clip: Clip) -> bytes:
        content = cache.get_bytes(clip.audio_hash)
        if content is None:
            content = signature.signature(samples_of(clip))
            cache.put_bytes(clip.audio_hash, content)
        return content

    signatures = each_file(signature_of, sounds, "Fingerprinting audio")
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, signature.BYTES)
