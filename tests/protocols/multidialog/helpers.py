from fractions import Fraction

import av
import numpy as np
import pandas as pd

from tests.support import run_steps
from tonebench.about import DEMO
from tonebench.media.audio import read_audio
from tonebench.media.video import frames_at

FACES = DEMO / "faces" / "video"
TURNS = [f"d{dialogue}_{turn}" for dialogue in range(1, 7) for turn in (1, 2)]
NO_MODELS = dict.fromkeys(("asr", "language_model", "speaker_model", "image_model"), "off")


def graded(references, replies=None, **parameters):
    return run_steps(
        "multidialog", references=references, replies=replies, **NO_MODELS | parameters
    )


def table(**columns):
    frame = pd.DataFrame(columns).astype("str")
    return frame.assign(id=[f"t{number:02}" for number in range(len(frame))])


def reasons(result):
    return dict(result._record.tables["not_measured"][["metric", "reason"]].to_numpy())


def talking(turn="d1_1", fps=25):
    path = FACES / f"real-{turn}.mkv"
    return list(frames_at(path, fps)), read_audio(path).samples


def write_video(path, frames, samples=None, fps=25, rate=16_000, starts=(0, 0), codecs=None):
    """`starts` are the container's times of the first frame and of the first sample."""
    import soxr

    picture_codec, sound_codec = codecs or ("libx264", "pcm_s16le")
    with av.open(str(path), "w") as container:
        height, width = frames[0].shape[:2]
        picture = container.add_stream(picture_codec, fps, width=width, height=height)
        if samples is not None:
            sound = container.add_stream(sound_codec, rate, layout="mono")
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = number + round(starts[0] * fps), 1 / Fraction(fps)
            container.mux(picture.encode(frame))
        container.mux(picture.encode(None))
        if samples is not None:
            frame = av.AudioFrame.from_ndarray(
                soxr.resample(samples, 16_000, rate)[None], "flt", "mono"
            )
            frame.rate, frame.time_base, frame.pts = (
                rate,
                Fraction(1, rate),
                round(starts[1] * rate),
            )
            container.mux([*sound.encode(frame), *sound.encode(None)])
    return str(path)
