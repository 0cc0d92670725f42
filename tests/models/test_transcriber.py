import numpy as np

import tonebench
from tests.support import WHISPER
from tonebench.corpora.audit import audit_corpus
from tonebench.metrics.transcripts import count_errors
from tonebench.models.transcriber import Transcriber


def test_int8_transcripts_keep_their_words_and_do_not_depend_on_the_batch(
    real_corpus, int8, tmp_path, monkeypatch
):
    ravdess = tonebench.load(real_corpus("ravdess"))
    clips = audit_corpus(tonebench.load(ravdess.clips[:8])).clips
    together = Transcriber(WHISPER).transcripts(clips.drop(columns="language")[:4])
    together += Transcriber(WHISPER).transcripts(clips[4:])
    errors = [count_errors(*pair) for pair in zip(clips["text"], together, strict=True)]
    edits, words = np.sum(errors, axis=0)
    assert edits / words < 0.1
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path))
    transcriber = Transcriber(WHISPER)
    assert transcriber.transcripts(clips[7:]) == together[7:]
    assert transcriber.recipe["precision"] == "int8"
