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
    """The shift is in the container's start times alone."""
    frames = [ndimage.gaussian_filter(frame, (blur, blur, 0)) for frame in frames_at(clip, 25)]
    samples = np.resize(read_audio(clip).samples, len(frames) * SAMPLE_RATE // 25)
    with av.open(str(path), "w") as container:
        height, width = frames[0].shape[:2]
        picture = container.add_stream("libx264", 25, width=width, height=height)
        sound = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        for number, pixels in enumerate(frames * times, start=round(25 * max(-late, 0))):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(picture.encode(frame))
        heard = av.AudioFrame.from_ndarray(np.tile(samples, times)[None], "flt", "mono")
        heard.rate, heard.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        heard.pts = round(max(late, 0) * SAMPLE_RATE)
        container.mux([*sound.encode(heard), *sound.encode(None), *picture.encode(None)])
    return path


def on_grid(clips: list[Path], folder: Path, out: Path) -> None:
    ids = [clip.stem for clip in clips]
    pd.DataFrame({"id": ids, "video": clips}).to_csv(folder / "grid.csv", index=False)
    replies = [
        (clip.stem, name, write_altered(clip, folder / f"{name}-{clip.stem}.mkv", *how))
        for name, how in ALTERED.items()
        for clip in clips
    ]
    pd.DataFrame(replies, columns=["id", "system", "video"]).to_csv(
        folder / "altered.csv", index=False
    )
    tables = {"references": folder / "grid.csv", "replies": folder / "altered.csv"}
    print(result := tonebench.run("multidialog", tables | MODELS, out=out))
    offsets = result.measures.query("metric == 'av_offset_ms'")
    print(offsets.pivot_table("value", "id", "system").to_string())


def voices() -> None:
    clips = tonebench.load("ravdess").clips.groupby("speaker").sample(15, random_state=0)
    table = clips[["id", "speaker"]].assign(audio=clips["path"])
    turns = multidialog.check(
        multidialog.read_references(table), multidialog.read_replies(table), []
    )
    for layer in (2, 12):
        model = MODELS["speaker_model"].replace("=2", f"={layer}")
        print(
            model,
            multidialog.voice(turns, model).scores.query("metric == 'speaker_auc'")["value"].item(),
        )


def watch(video: str) -> None:
    table = pd.DataFrame({"id": ["clip"], "video": [video]})
    turns = multidialog.check(
        multidialog.read_references(table), multidialog.read_replies(table), []
    )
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
    clips = sorted((given := parser.parse_args()).grid.resolve().iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        memory(clips[0], Path(scratch))  # first: a child starts with its parent's peak
        on_grid(clips, Path(scratch), given.out)
        voices()


if __name__ == "__main__":
    main()
