"""On a miniature in the native layout, and on a stand-in for the hub."""

import hashlib
import json
import os
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import make_clips, messages, run_command, run_steps, serving, tone, write_audio
from tonebench.corpora import deepdialogue as native
from tonebench.corpora.corpus import make_corpus
from tonebench.protocols import deepdialogue

TURNS = ("neutral", "neutral", "disgust", "angry")


@pytest.fixture
def miniature(tmp_path):
    """Twelve dialogues, of which each name occurs under two pairs of models."""
    root, paths = tmp_path / "hub", []
    for models in ("dialogues_qwen2.5-32B", "dialogues_a_b"):
        for number in range(6):
            folder = root / "data" / models / f"social_media_{number}_4"
            script = [
                {"speaker": f"LLM{n % 2 + 1}", "text": f"{number}{models} {n}"} for n in range(4)
            ]
            for turn, label in enumerate(TURNS):
                path = folder / "segments" / f"{turn + 1:03}_LLM{turn % 2 + 1}_{label}.wav"
                write_audio(
                    path, tone(120 + 90 * TURNS.index(label), rate=24_000, seed=len(paths)), 24_000
                )
                paths.append(path.relative_to(root).as_posix())
            write_audio(folder / f"{folder.name}_full.wav")
            Path(f"{folder}.json").write_text(json.dumps({"conversation": script}))
    pd.DataFrame({"segment_audio_path": [*paths, None]}).to_parquet(root / native.INDEX)
    return root


def test_the_native_layout_loads_as_a_corpus(miniature):
    corpus = tonebench.load(miniature)
    clip = corpus.clips.set_index("id").loc[
        "dialogues_a_b/social_media_2_4/segments/003_LLM1_disgust"
    ]
    assert (clip["label"], clip["domain"], clip["text"]) == (
        "disgusted",
        "social_media",
        "2dialogues_a_b 2",
    )
    assert (len(corpus.clips), corpus.clips["dialogue"].nunique(), corpus.findings) == (48, 12, ())


def test_the_sample_is_balanced_and_reports_its_shortfall(miniature):
    subset = deepdialogue.choose(miniature, per_class=15)
    assert subset.corpus.class_counts == {"neutral": 15, "disgusted": 12, "angry": 12}
    assert subset.natural == {"neutral": 24, "disgusted": 12, "angry": 12}
    assert "angry (12), disgust" in subset.corpus.findings[0].message
    assert "0 test turns share a dialogue" in repr(subset)


@given(st.integers(3, 30), st.integers(3, 40), st.integers(0, 5))
def test_no_dialogue_is_on_two_sides_whatever_the_order_of_rows(dialogues, per_class, seed):
    rows = [(f"{d}-{t}", "ab"[t % 2], f"d{d}") for d in range(dialogues) for t in range(2)]
    clips = pd.DataFrame(rows, columns=["id", "label", "dialogue"])
    first, second = (
        deepdialogue.choose(make_corpus("c", own, []), per_class, seed=seed).corpus.clips
        for own in (clips, clips[::-1])
    )
    assert first.equals(second)
    assert first.groupby("dialogue")["split"].nunique().max() == 1
    assert set(first["split"]) == {"train", "valid", "test"}
    assert set(first["label"].value_counts()) == {min(per_class, dialogues)}


def test_the_released_lists_have_their_sizes_and_their_overlap(miniature):
    lists = Path(os.environ.get("TONEBENCH_DATA", "unset"), "../samples/deepdialogue/ser")
    if not lists.is_dir():
        pytest.skip("needs samples/deepdialogue beside TONEBENCH_DATA")
    subset = deepdialogue.choose(miniature, split=lists)
    assert "6,217 / 311 / 1,428\n397 test turns share a dialogue" in repr(subset)
    assert subset.is_official
    with pytest.raises(tonebench.InputError, match=r"7,956 segments are not in.*Set download"):
        deepdialogue.audit(subset, "demo")


def write_lists(folder, clips):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(("train", "val", "test")):
        rows = clips[number::3]
        pd.DataFrame({"segment_id": rows["id"] + ".wav", "emotion": rows["label"]}).to_csv(
            folder / f"{name}.csv", index=False
        )
    return folder


def test_lists_run_as_given_with_their_overlap_and_the_origin_of_the_voices(miniature, tmp_path):
    write_lists(miniature / "ser", tonebench.load(miniature).clips)
    for number, row in enumerate(make_clips(tmp_path, speakers=4).itertuples()):
        code, take = ("05", "01")[row.label == "sad"], f"0{number % 2 + 1}"
        name = f"03-01-{code}-{take}-01-01-0{row.speaker[1]}.wav"
        write_audio(tmp_path / "actors" / name, tone(150 + 7 * number, seed=100 + number))
    options = {"systems": "acoustic", "probe": "acoustic", "split": "official"}
    result = run_steps("deepdialogue", corpus=miniature, target=tmp_path / "actors", **options)
    assert "affecting 16 of 16 test clips" in messages(result, "dialogue_overlap")
    assert "second target" in messages(result, "voices_from_target")
    assert "not those of the authors' lists" in messages(result, "not_comparable")
    normal = result.scores[result.scores["slice"] == "intensity:normal"]
    assert set(normal["n"]) == {8}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("../../etc/001_LLM1_sad.wav,sad", "row 18: the segment_id is not like"),
        (
            "dialogues_a/art_1_1/segments/001_LLM1_sad.wav,happy",
            "not the one in the segment's name",
        ),
        ("dialogues_a_b/social_media_0_4/segments/001_LLM1_neutral.wav,neutral", "twice"),
    ],
)
def test_a_faulty_list_is_refused(miniature, tmp_path, line, cause):
    lists = write_lists(tmp_path / "lists", tonebench.load(miniature).clips)
    (lists / "test.csv").write_text((lists / "test.csv").read_text() + line)
    with pytest.raises(tonebench.InputError, match=cause):
        deepdialogue.choose(miniature, split=lists)


def test_only_the_needed_segments_are_downloaded_and_a_broken_download_resumes(miniature, tmp_path):
    sent, limit = [], [8]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = miniature / self.path.removeprefix(
                f"/datasets/{native.REPOSITORY}/resolve/main/"
            )
            is_served = file.is_file() and len(sent) < limit[0]
            content = file.read_bytes() if is_served else b""
            self.send_response(200 if is_served or self.command == "GET" else 404)
            content = file.read_bytes() if self.command == "GET" and file.is_file() else content
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())
            sent.extend([self.path] * ("/resolve/" in self.path))

    make_clips(tmp_path / "real", labels=("angry", "neutral")).to_csv(tmp_path / "real.csv")
    given = {"corpus": "deepdialogue", "target": "real.csv", "per_class": 11, "download": True}
    given |= {"systems": "acoustic", "probe": "acoustic"}
    with serving(Hub) as url:
        arguments = ("run", "deepdialogue", "--params", json.dumps(given), "--out", "run")
        broken = run_command(*arguments, cwd=tmp_path, HF_ENDPOINT=url)
        assert (broken.returncode, "What has arrived is kept" in broken.stderr) == (2, True)
        limit[0] = 1000
        assert run_command(*arguments, cwd=tmp_path, HF_ENDPOINT=url).returncode == 0
    assert len(sent) == len(set(sent)) == 1 + 3 * 11
    study = tonebench.reopen(tmp_path / "run")._record.provenance["study"]
    assert study["natural"] == {"angry": 12, "disgusted": 12, "neutral": 24}
