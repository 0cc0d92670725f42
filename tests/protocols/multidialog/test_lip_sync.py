import pickle
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.protocols.multidialog.helpers import FACES, graded, reasons, table, talking, write_video
from tests.support import messages, values, write_audio
from tonebench import InputError
from tonebench.media import faces, video
from tonebench.media.audio import read_audio
from tonebench.models import syncnet
from tonebench.protocols.multidialog.lip_sync import lip_sync_errors


def offsets(videos, **columns):
    result = graded(table(text=["a"] * len(videos)), table(video=videos, **columns))
    return result.measures.query("metric == 'av_offset_ms'")["value"].to_numpy()


def test_grid_is_in_sync_and_a_shift_either_way_is_recovered(real_sample, tmp_path):
    clips = sorted((real_sample("talking-faces") / "real").iterdir())
    assert len(clips) == 11
    assert (np.abs(offsets(clips)) <= 40).sum() >= 9
    mute = [write_video(tmp_path / f"{c.stem}.mp4", list(video.frames_at(c, 25))) for c in clips]
    for shift in (200, -200):
        moved = (np.roll(read_audio(clip).samples, 16 * shift) for clip in clips)
        sounds = [write_audio(tmp_path / f"{shift}-{n}.wav", own) for n, own in enumerate(moved)]
        assert (np.abs(offsets(mute, audio=sounds) - shift) <= 40).sum() >= 9


@pytest.mark.parametrize(
    ("name", "options", "late"),
    [
        ("late.mkv", {"starts": (0, 0.2)}, 200),
        ("early.mkv", {"starts": (0.2, 0)}, -200),
        ("both.ts", {"starts": (3, 3.2), "codecs": ("mpeg2video", "mp2"), "rate": 48_000}, 200),
        (
            "phone.mp4",
            {"fps": Fraction(30_000, 1001), "codecs": ("libx264", "aac"), "rate": 44_100},
            0,
        ),
        ("fast.webm", {"fps": 60, "codecs": ("libvpx", "libopus"), "rate": 48_000}, 0),
        ("slow.avi", {"fps": 15, "codecs": ("mpeg4", "pcm_s16le"), "rate": 8000}, 0),
    ],
)
def test_any_container_rate_and_start_time_gives_the_true_offset(tmp_path, name, options, late):
    frames, samples = talking(fps=float(options.get("fps", 25)))
    [found] = offsets([write_video(tmp_path / name, frames, samples, **options)])
    assert found == pytest.approx(late, abs=40)


def test_a_phone_s_rotation_is_applied(tmp_path):
    upright = talking()[0][0][:, 16:112]
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=128, height=96)
        stream.set_display_rotation(90)
        frame = av.VideoFrame.from_ndarray(np.rot90(upright, -1).copy(), "rgb24")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    [shown] = video.frames_at(tmp_path / "a.mp4", 25)
    assert np.abs(shown.astype(int) - upright).mean() < 5


def test_a_clip_with_no_face_or_no_sound_is_counted_and_not_scored(tmp_path):
    frames, samples = talking()
    clips = [
        FACES / "simulated-lagging-d1_1.mkv",
        write_video(tmp_path / "wall.mkv", [frames[0] * 0 + 90] * 40, samples),
        write_video(tmp_path / "trackless.mkv", frames),
        write_video(tmp_path / "quiet.mkv", frames, samples * 0),
        write_video(tmp_path / "short.mkv", frames[:5], samples),
    ]
    result = graded(table(text=["a"] * 5), table(video=clips))
    [score] = result.scores.query("metric == 'av_offset_ms'").itertuples()
    assert (score.n, score.value) == (1, pytest.approx(200, abs=20))
    assert "4 of 5 turns of replies: no sound (2), no face (1), under 1 s (1)" in messages(
        result, "unscored"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "an empty file"),
        (b"#EXTM3U\n#EXTINF:1,\nother.ts\n", "not video in a known format"),
        (b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer, not video"),
        ((FACES.parents[1] / "audio" / "v01_sad_1.opus").read_bytes(), "no video track"),
    ],
    ids=["empty", "playlist", "pointer", "audio"],
)
def test_an_unreadable_video_stops_the_run_or_is_counted(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    sides = table(text=["a", "b"]), table(video=[tmp_path / "a.mp4", FACES / "real-d1_1.mkv"])
    with pytest.raises(InputError, match=f"video of replies for t00 .*{cause}"):
        graded(*sides)
    assert "t00" in messages(graded(*sides, skip_unreadable=True), "missing_video")


def test_memory_does_not_grow_with_the_frames(tmp_path):
    frames, peaks = talking()[0][:10], []
    for times in (1, 1, 10):  # the first loads the libraries
        path = Path(write_video(tmp_path / f"{times}.mkv", frames * times))
        tracemalloc.start()
        assert len(faces.mouth_opening(path, faces.face_track(path))) == 10 * times - 1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@given(st.integers(-15, 15), st.integers(16, 40))
def test_lse_follows_its_definition(shift, length):
    lips = np.random.default_rng(length).normal(size=(length, 8))
    sounds = np.roll(lips, shift, axis=0)

    def distance(by):
        beside = [sounds[t + by] if 0 <= t + by < length else 0 for t in range(length)]
        return np.mean([np.linalg.norm(a - b) for a, b in zip(lips, beside, strict=True)])

    each = sorted(map(distance, range(-15, 16)))
    assert lip_sync_errors(lips, sounds) == pytest.approx((each[15] - each[0], each[0]))


def test_syncnet_s_framing_is_low_on_the_face_and_grey_beyond_the_frame(tmp_path):
    frame = np.zeros((100, 100, 3), np.uint8)
    frame[40:] = 255
    path = Path(write_video(tmp_path / "a.mkv", [frame], codecs=("ffv1", "")))
    [crop] = faces.face_crops(
        path, np.array([[50, 70, 40]]), 112
    )  # rows 30 to 142, columns -6 to 106
    assert crop[[5, 15, 75, 15], [50, 50, 50, 2], 0].tolist() == pytest.approx(
        [0, 255, 110, 110], abs=3
    )


@pytest.fixture(scope="module")
def random_syncnet():
    torch.manual_seed(0)
    return {k: v for k, v in syncnet.build_network().state_dict().items() if "num_batches" not in k}


def test_syncnet_runs_from_a_file_in_its_authors_format(random_syncnet, tmp_path):
    shapes = {
        "netcnnaud.18": (512, 256, 5, 4),
        "netcnnlip.0": (96, 3, 5, 7, 7),
        "netcnnlip.18": (512, 256, 1, 6, 6),
    }
    assert {name: random_syncnet[f"{name}.weight"].shape for name in shapes} == shapes
    torch.save(random_syncnet, path := tmp_path / "s.model", _use_new_zipfile_serialization=False)
    frames, samples = talking()
    clip = write_video(tmp_path / "a.mkv", frames[:26], samples)
    result = graded(table(text=["a"]), table(video=[clip]), syncnet=str(path))
    found = values(result, system="replies")
    assert found["lse_d"] > 0 <= found["lse_c"]
    assert "not by S3FD" in messages(result, "not_comparable")


def test_syncnet_s_file_cannot_run_code_or_leave_weights_random(random_syncnet, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "code.model").write_bytes(pickle.dumps(Touch()))
    torch.save(dict(list(random_syncnet.items())[1:]), tmp_path / "part.model")
    for name, cause in (("code", "never run"), ("part", "is absent"), ("none", "no weights file")):
        sides = table(text=["a"]), table(video=[FACES / "real-d1_1.mkv"])
        result = graded(*sides, syncnet=str(tmp_path / f"{name}.model"))
        assert cause in reasons(result)["lse_c"]
        assert "av_offset_ms" in values(result, system="replies")
    assert not (tmp_path / "ran").exists()
