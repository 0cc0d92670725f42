"""MultiDialog's measures on real faces and voices, and their memory at ten times the frames.

    python -m benchmarks.faces GRID_FOLDER OUT

No real system's replies are at hand, so altered copies of the GRID clips stand in for them.
"""

import argparse
import os
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
from scipy import ndimage

import tonebench
from benchmarks.scoring import measure
from tonebench.evaluation.replies import Replies
from tonebench.media.audio import SAMPLE_RATE, read_audio
from tonebench.media.video import frames_at
from tonebench.protocols import multidialog

MODELS = {
    "asr": "openai/whisper-base",
    "language_model": "distilbert/distilgpt2",
    "speaker_model": "facebook/wav2vec2-base-960h+layer=2",
    "image_model": "facebook/dinov2-small",
}
ALTERED = {  # blur in pixels, and seconds by which the sound is late
    "re-encoded": (0, 0.0),
    "blur 2, 200 ms late": (2, 0.2),
    "blur 5, 200 ms early": (5, -0.2),
}


def write_altered(clip: Path, path: Path, blur: float, late: float, times: int = 1) -> Path:
    """Write a blurred copy, whose sound is shifted by the container's start times alone."""
    frames = [ndimage.gaussian_filter(frame, (blur, blur, 0)) for frame in frames_at(clip, 25)]
    samples = np.resize(read_audio(clip).samples, len(frames) * SAMPLE_RATE // 25)
    with av.open(str(path), "w") as container:
        height, width = frames[0].shape[:2]
        picture = container.add_stream("libx264", 25, width=width, height=height)
        sound = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        for number, pixels in enumerate(frames * times, start=round(25 * max(-late, 0))):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = number
            frame.time_base = Fraction(1, 25)
            container.mux(picture.encode(frame))
        audio = av.AudioFrame.from_ndarray(np.tile(samples, times)[None], "flt", "mono")
        audio.rate = SAMPLE_RATE
        audio.time_base = Fraction(1, SAMPLE_RATE)
        audio.pts = round(max(late, 0) * SAMPLE_RATE)
        container.mux([*sound.encode(audio), *sound.encode(None), *picture.encode(None)])
    return path


def on_grid(clips: list[Path], folder: Path, out: Path) -> None:
    """Run the whole protocol on the clips, with each alteration of them as a system."""
    references = pd.DataFrame({"id": [clip.stem for clip in clips], "video": clips})
    references.to_csv(folder / "grid.csv", index=False)
    replies = []
    for name, (blur, late) in ALTERED.items():
        for clip in clips:
            video = write_altered(clip, folder / f"{name}-{clip.stem}.mkv", blur, late)
            replies.append({"id": clip.stem, "system": name, "video": video})
    pd.DataFrame(replies).to_csv(folder / "altered.csv", index=False)
    tables = {"references": folder / "grid.csv", "replies": folder / "altered.csv"}
    result = tonebench.run("multidialog", tables | MODELS, out=out)
    print(result)
    offsets = result.measures.query("metric == 'av_offset_ms'")
    print(offsets.pivot_table("value", "id", "system").to_string())


def against_itself(table: pd.DataFrame) -> Replies:
    items = multidialog.read_references(table)
    return multidialog.check(items, multidialog.read_replies(table), functions=[])


def voices() -> None:
    """Print how well an early and a late layer tell RAVDESS's speakers apart."""
    clips = tonebench.load("ravdess").clips.groupby("speaker").sample(15, random_state=0)
    turns = against_itself(clips[["id", "speaker"]].assign(audio=clips["path"]))
    for layer in (2, 12):
        model = f"facebook/wav2vec2-base-960h+layer={layer}"
        scores = multidialog.voice(turns, model).scores
        print(model, scores.query("metric == 'speaker_auc'")["value"].item())


def watch(video: str) -> None:
    """Run the steps that decode frames. `memory` calls this in a process of its own."""
    turns = against_itself(pd.DataFrame({"id": ["clip"], "video": [video]}))
    multidialog.picture(turns, MODELS["image_model"])
    multidialog.sync(turns)


def memory(clip: Path, folder: Path) -> None:
    os.environ["TONEBENCH_CACHE"] = str(folder / "cache")
    for times in (3, 30):
        video = str(write_altered(clip, folder / f"{times}.mkv", 0, 0, times))
        run = measure(sys.executable, "-c", f"from benchmarks.faces import watch; watch({video!r})")
        print(f"{75 * times:,} frames: {run.seconds:.0f} s, {run.gigabytes:.3f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    clips = sorted(arguments.grid.resolve().iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        memory(clips[0], Path(scratch))  # first: a child starts with its parent's peak
        on_grid(clips, Path(scratch), arguments.out)
        voices()


if __name__ == "__main__":
    main()
