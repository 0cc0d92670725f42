import numpy as np

import tonebench
from tests.models.tiny_llms import save_tiny_llm
from tests.support import WHISPER, tone
from tonebench.corpora.audit import audit_corpus
from tonebench.systems.cascade import describe_voice
from tonebench.systems.registry import open_systems


def test_the_cascade_is_told_the_words_and_the_voice_or_the_words_alone(tmp_path):
    model = save_tiny_llm(tmp_path, "text")
    clips = audit_corpus(tonebench.load(tonebench.load("demo").clips[:40:20])).clips
    both, words = open_systems([f"cascade:{model}+asr={WHISPER}{o}" for o in ("", "+words")])
    told, bare = (system.requests(clips, "Which?")[0].text for system in (both, words))
    assert " Hz)" in told
    assert "Voice:" not in bare
    assert 'Words: "' in bare


def test_the_description_measures_pitch_level_and_pauses():
    told = describe_voice(np.concatenate([tone(300), np.zeros(8000), tone(300)]), "one two")
    assert all(
        part in told for part in ("loud (-13 dBFS)", "high pitch (300 Hz)", "flat", "pauses: 1")
    )
    assert describe_voice(np.zeros(8000), "") == "silence"
