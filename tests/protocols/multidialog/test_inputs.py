import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.protocols.multidialog.helpers import FACES, TURNS, graded, reasons, table
from tests.support import FIXTURES, messages, open_offline, tone, values, write_audio
from tonebench import InputError
from tonebench.protocols import multidialog

LABELS = ["Curious to dive deeper", "Happy", "Neutral", "Sad"]


def native(folder, split="test_freq", place="metadata/{split}", packed=True):
    """Two dialogues of twelve turns, listed backwards. The actor d is not a gold one."""
    rows = [
        {
            "file_name": f"t_{split}{number}/t_{split}{number}_{turn}{actors[turn % 2]}.wav",
            "conv_id": f"t_{split}{number}",
            "utterance_id": turn,
            "from": ["human", "gpt"][turn % 2],
            "value": f"Turn {turn}",
            "emotion": LABELS[turn // 2 % 4],
        }
        for number, actors in enumerate(["ad", "ba"])
        for turn in range(12)
    ]
    (listed := folder / place.format(split=split)).mkdir(parents=True, exist_ok=True)
    (listed / f"{split}_metadata_0000.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
    for row in rows:
        noise = np.random.default_rng(list(row["file_name"].encode())).normal(0, 0.1, 4800)
        write_audio(folder / "data" / split / "wav" / row["file_name"], noise)
    if packed:
        shutil.make_archive(
            folder / "data" / split / f"{split}_chunks_0000",
            "gztar",
            folder / "data" / split / "wav",
        )
        shutil.rmtree(folder / "data" / split / "wav")
    return folder


@pytest.mark.parametrize("layout", [{}, {"place": "", "packed": False}])
def test_each_turn_of_the_native_layout_comes_with_its_history(tmp_path, layout):
    native(native(tmp_path, **layout), "valid_rare", **layout)
    seen = []

    def echo(history):
        seen.append(history.copy())
        return f"Turn {int(history.pop()['text'].split()[1]) + 1}"

    result = graded(tmp_path, systems={"echo": echo})
    assert (len(seen), values(result)["f1"]) == (22, 1)
    longest = max(seen, key=len)
    assert [turn["text"] for turn in longest] == [f"Turn {n}" for n in range(11)]
    assert [turn["speaker"] for turn in longest[:2]] == ["a", "d"]
    assert Path(longest[0]["audio"]).is_file()
    assert result._record.provenance["corpus"]["name"] == "multidialog-test_freq"
    gold = multidialog.read_references(tmp_path, "valid_rare", gold_emotion=True)
    assert gold.rows["speaker"].value_counts().to_dict() == {"a": 11, "b": 5}
    with pytest.raises(InputError, match=r"no metadata for the split 'test_rare'.*test_freq"):
        multidialog.read_references(tmp_path, "test_rare")


def test_it_loads_as_an_emotion_corpus_and_merges_only_by_name(tmp_path, monkeypatch):
    native(native(tmp_path / "MultiDialog"), "train")
    monkeypatch.setenv("TONEBENCH_DATA", str(tmp_path))
    whole, gold = tonebench.load("multidialog"), tonebench.load("multidialog:gold")
    assert whole.class_counts == {"curious": 16, "happy": 16, "neutral": 8, "sad": 8}
    assert set(whole.clips["split"]) == {"train", "test"}
    assert (set(gold.clips["speaker"]), gold.class_counts["neutral"]) == ({"a", "b"}, 18)
    assert any("curious into neutral (12)" in finding.message for finding in gold.findings)
    assert (
        len(
            tonebench.evaluate(
                tmp_path / "MultiDialog", ["acoustic"], split="speakers:3"
            ).predictions
        )
        == 48
    )


def test_native_emotion_is_scored_on_the_gold_actors_with_curious_as_neutral(tmp_path):
    result = graded(
        native(tmp_path), systems=lambda _: {"audio": tone()}, recognizer=lambda _: "neutral"
    )
    [score] = result.scores.query(
        "metric == 'emotion_accuracy' and system != '(reference)'"
    ).itertuples()
    assert (score.n, score.value) == (16, 7 / 16)
    assert "curious is merged into neutral (4)" in messages(result, "label_merge")


def test_the_real_metadata_loads_without_audio(real_sample):
    items = multidialog.read_references(real_sample("multidialog"))
    assert (len(items.rows), set(items.rows["speaker"])) == (20, {"d", "e"})
    result = graded(real_sample("multidialog"), items.turns[["id", "text"]])
    assert (values(result)["bleu"], messages(result, "unmatched_predictions")) == (
        pytest.approx(1),
        "",
    )
    assert "MultiDialog's turns" not in messages(result, "not_comparable")


def test_an_archive_unpacks_nothing_outside_the_cache_and_a_damaged_one_is_named(
    tmp_path, fresh_cache
):
    archive = next(native(tmp_path / "set").rglob("*.tar.gz"))
    with tarfile.open(archive, "w:gz") as packed:
        (outside := tarfile.TarInfo("../../../../outside.wav")).size = 1
        packed.addfile(outside, io.BytesIO(b"x"))
        (link := tarfile.TarInfo("link.wav")).type, link.linkname = tarfile.SYMTYPE, "outside.wav"
        packed.addfile(link)
    multidialog.read_references(tmp_path / "set")
    assert [path.parents[2] for path in tmp_path.rglob("*.wav")] == [fresh_cache]
    archive.write_bytes(b"version https://git-lfs")
    with pytest.raises(InputError, match="is damaged, or a Git LFS pointer"):
        multidialog.read_references(tmp_path / "set")


def test_a_table_s_history_follows_its_turns_and_never_holds_the_answer():
    references = table(
        dialogue=[*"xxy"], turn=[10, 9, 1], question=["q2", "q1", "q3"], text=["a2", "a1", "a3"]
    )
    seen = []
    graded(
        references, systems=lambda history: seen.append([turn["text"] for turn in history]) or "a"
    )
    assert seen == [["q1", "a1", "q2"], ["q1"], ["q3"]]


@pytest.mark.parametrize("turn", ["", "second", "inf"])
def test_a_turn_that_has_no_place_in_the_history_is_refused(turn):
    references = table(dialogue=[*"xx"], turn=["1", turn], text=["a1", "a2"])
    with pytest.raises(InputError, match="history has no order"):
        graded(references, systems=lambda history: "a")


def test_a_live_system_may_reuse_one_file_fail_and_be_cached(tmp_path, fresh_cache):
    calls = []

    def film(history):
        calls.append(turn := history[-1]["text"])
        if turn == "d1_2":
            raise RuntimeError("out of memory")
        return {
            "video": shutil.copyfile(FACES / f"simulated-lagging-{turn}.mkv", tmp_path / "out.mkv")
        }

    film.version = "1"
    for _ in range(2):
        result = graded(table(question=TURNS[:3], text=["a"] * 3), systems={"film": film})
    assert calls == [*TURNS[:3], "d1_2"]
    assert result.measures.query("metric == 'av_confidence'")["value"].nunique() == 2
    assert "failed (RuntimeError: out of memory)" in messages(result, "missing_predictions")
    assert result._record.provenance["systems"]["film"]["modality"] == "audio-visual"


def test_missing_replies_score_zero_unless_only_shared_turns_are_asked_for():
    references = table(text=["a", "b", "c", "d"])
    assert values(graded(references, references[:2]))["f1"] == 0.5
    shared = graded(references, references[:2], shared_turns=True)
    assert values(shared)["f1"] == 1
    assert "a subset: 2 of 4 turns" in messages(shared, "not_comparable")
    assert len(multidialog.read_references(references, dialogues=3).rows) == 3


def test_shared_turns_are_those_that_the_join_matches():
    references = pd.DataFrame({"id": ["01", "02", "03", "04"], "text": [*"abcd"]})
    replies = {
        "numbers": pd.DataFrame({"id": [1, 2, 3], "text": [*"abc"]}),
        "files": pd.DataFrame({"id": ["02.wav", "03", "04.wav", "09.wav"], "text": [*"bcdz"]}),
    }
    result = graded(references, replies, shared_turns=True)
    assert set(result.measures["id"]) == {"02", "03"}
    assert [values(result, system=name)["f1"] for name in replies] == [1, 1]
    assert messages(result, "missing_predictions") == ""


def test_intervals_are_over_dialogues():
    references = table(text=["a"] * 40, dialogue=[n // 10 for n in range(40)])
    replies = {"half": table(text=["a"] * 20 + ["b"] * 20), "none": table(text=["b"] * 40)}
    by_dialogue, by_turn = (
        graded(rows, replies).comparisons.query("metric == 'f1'").iloc[0]
        for rows in (references, references[["id", "text"]])
    )
    assert (by_dialogue["significant"], by_turn["significant"]) == (False, True)


def test_the_page_names_what_was_not_measured_and_keeps_text_as_text(browser, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    result = graded(table(text=["=1+1", "b c"]), {name: table(text=["=1+1", "b"])})
    assert reasons(result).keys() >= {
        "perplexity",
        "speaker_similarity",
        "fid",
        "lse_c",
        "av_offset_ms",
        "emotion_uar",
    }
    text = open_offline(browser, result.save(tmp_path / "run") / "report.html").inner_text("body")
    assert all(
        words in text
        for words in (name, "Not measured. No reply has video.", "language_model is off")
    )
    assert "'=1+1" in (tmp_path / "run" / "measures.csv").read_text()
    pd.testing.assert_frame_equal(
        tonebench.reopen(tmp_path / "run").scores[["value"]], result.scores[["value"]]
    )


def test_a_stored_run_of_format_1_opens():
    stored = tonebench.reopen(FIXTURES / "multidialog-format-1")
    assert "Sound late by, ms: simulated-close" in str(stored)
    assert "Kernel distance" in stored.details().html
    assert "Speaker similarity" in stored.to_latex()
