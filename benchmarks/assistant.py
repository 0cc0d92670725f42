"""EMOVA's protocol on real parts: a served judge, and real speech as an assistant's output.

    python -m benchmarks.assistant OUT --judge api:MODEL@URL

The judge grades the demo's dialogues. Then RAVDESS stands in for spoken replies, which a probe
trained on CREMA-D recognises, with the true requests and with shuffled ones.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import tonebench
from tonebench.protocols import emova
from tonebench.protocols.emova.scoring import EMOTIONS


def emotion_control() -> pd.DataFrame:
    """Score RAVDESS's clips as replies, with their true emotions and with shuffled ones."""
    clips = tonebench.load("ravdess").clips
    names = {"path": "audio", "label": "emotion", "speaker": "dialogue"}
    replies = clips[clips["label"].isin(EMOTIONS)][["id", *names]].rename(columns=names)
    shuffled = replies.assign(emotion=np.random.default_rng(0).permutation(replies["emotion"]))
    tables = emova.read_replies({"as acted": replies, "shuffled": shuffled})
    exchanges = emova.check(emova.read_references(replies[["id", "dialogue"]]), tables)
    recogniser = emova.open_recogniser("probe:openai/whisper-tiny", "crema-d")
    return emova.emotion_control(exchanges, recogniser).scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--judge", required=True)
    arguments = parser.parse_args()
    print(tonebench.run("emova", {"judge": [arguments.judge]}, out=arguments.out))
    scores = emotion_control()[["system", "corpus", "metric", "value", "low", "high", "n"]]
    print(scores.round(3).to_string())


if __name__ == "__main__":
    main()
