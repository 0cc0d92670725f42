"""Audio and video: decoding, finding speech and faces, fingerprints, and degraded copies."""
