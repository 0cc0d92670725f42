"""A synthetic recording and a system to try the notebook with."""

import io

import numpy as np
import soundfile

from tonebench.cache import cache_folder, write_whole
from tonebench.corpora.locate import load_corpus
from tonebench.folders import writing
from tonebench.media.audio import SAMPLE_RATE
from tonebench.protocols.holdout.training import training_material, with_training_facts
from tonebench.systems import saved
from tonebench.systems.registry import open_systems

_SPEAKER = "v01"
_SYSTEM = "probe:openai/whisper-tiny"


def demo() -> tuple[list[str], str]:
    """Join one demo voice's clips into a recording, and train a probe on the other voices.

    Returns:
        The recording in a list, and the probe's folder. Both are in the cache.

    Example:
        ```python
        audio, system = predict.demo()
        ```
    """
    corpus = load_corpus("demo")
    folder = cache_folder() / "demo"

    others = corpus.query(f"speaker != '{_SPEAKER}'")
    clips, trained_on, _ = training_material([others], split=None, seed=0, skip_unreadable=False)
    [probe] = open_systems(_SYSTEM)
    stored = with_training_facts(probe.saved_files(clips, seed=0), clips, others)
    system = saved.save(folder / "demo-probe", stored, trained_on, seed=0)

    pause = np.zeros(SAMPLE_RATE, np.float32)
    parts = [pause]
    for clip_id in corpus.query(f"speaker == '{_SPEAKER}'").clips["id"][::2]:
        parts += [corpus.audio(clip_id), pause]
    content = io.BytesIO()
    soundfile.write(content, np.concatenate(parts), SAMPLE_RATE, format="WAV")
    recording = folder / "demo-recording.wav"
    with writing(recording):
        write_whole(recording, content.getvalue())
    return [str(recording)], str(system)
