"""What a saved system notices of its training clips, and what it says of its exposure."""

from pathlib import Path

import numpy as np
import pytest
import soxr

import tonebench
from tests.support import FIXTURES, headline, messages, tone, write_audio
from tonebench.media.audio import read_audio

DEMO = tonebench.load("demo").clips
TRAINED = DEMO.query("speaker <= 'v04'")[::3]  # what the fixtures of both formats were trained on
EDITS = {
    "quieter.wav": lambda samples: (0.9 * samples, 16_000),
    "resampled.mp3": lambda samples: (soxr.resample(samples, 16_000, 44_100), 44_100),
    "telephone.flac": lambda samples: (soxr.resample(samples, 16_000, 8000), 8000),
    "padded.ogg": lambda samples: (np.pad(samples, (5000, 900)), 16_000),
    "trimmed.wav": lambda samples: (samples[1600:-1600], 16_000),
}


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    return tonebench.train(TRAINED, "acoustic", tmp_path_factory.mktemp("systems") / "mine")


def disguised(clips, folder, edit="quieter.wav"):
    """Edited copies of the clips, under other speakers' names."""
    paths = [
        str(write_audio(folder / clip.id / edit, *EDITS[edit](read_audio(Path(clip.path)).samples)))
        for clip in clips.itertuples()
    ]
    return clips.assign(path=paths, speaker="new " + clips["speaker"])


def evaluate(corpus, system):
    return tonebench.evaluate(corpus, system, split="speakers:2")


def exposure(result):
    return headline(result.scores)["exposure"].item()


def leaked(result):
    rows = result.findings[result.findings["kind"] == "trained_on_test"]
    return {clip for clips in rows["clips"] for clip in clips}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_training_clips_are_named_and_other_takes_are_not(system, tmp_path, edit):
    tested = DEMO.query("speaker <= 'v02'")[::2]
    result = evaluate(disguised(tested, tmp_path, edit), f"{system}+exposure=cross-corpus")
    assert leaked(result) == set(tested["id"]) & set(TRAINED["id"])
    assert "trained on 8 of these 24" in messages(result, "trained_on_test")
    assert exposure(result) == "in-distribution"


def test_a_system_saved_in_format_2_recognises_edited_copies(tmp_path):
    result = evaluate(disguised(TRAINED, tmp_path), FIXTURES / "system-format-2" / "acoustic")
    assert leaked(result) == set(TRAINED["id"])
    assert not messages(result, "exact_copies_only")


def test_a_system_saved_in_format_1_says_that_it_knows_only_exact_copies(tmp_path):
    result = evaluate(disguised(TRAINED, tmp_path), FIXTURES / "system-format-1" / "acoustic")
    warnings = result.findings[result.findings["severity"] == "warning"]
    assert warnings["message"].str.contains("only exact copies").any()
    assert exposure(result) == "undeclared"


def test_scoring_a_run_again_keeps_its_test_on_training_clips(system, tmp_path):
    tonebench.evaluate(TRAINED, system, split="speakers:2", out=tmp_path / "run")
    assert leaked(tonebench.score(tmp_path / "run", TRAINED)) == set(TRAINED["id"])


def test_silence_is_no_copy_of_silence(clips, tmp_path):
    for path in clips["path"][[0, 12]]:
        write_audio(Path(path), np.zeros(8000))
    system = tonebench.train(clips[:12], "acoustic", tmp_path / "saved")
    assert not leaked(evaluate(clips[12:], system))


def test_other_speakers_of_the_training_corpus_are_not_cross_corpus(system):
    others = DEMO.query("speaker >= 'v09'")[::3]
    result = evaluate(others, system)
    assert exposure(result) == "undeclared"
    assert "error" not in set(result.findings["severity"])
    assert exposure(evaluate(others, f"{system}+exposure=cross-corpus")) == "cross-corpus"


def test_two_tables_of_one_name_are_not_taken_for_one_corpus(clips, tmp_path):
    for folder, rows in {"first": clips[:12], "second": clips[12:]}.items():
        (tmp_path / folder).mkdir()
        rows.to_csv(tmp_path / folder / "recordings.csv", index=False)
    system = tonebench.train(tmp_path / "first" / "recordings.csv", "acoustic", tmp_path / "saved")
    assert exposure(evaluate(tmp_path / "second" / "recordings.csv", system)) == "undeclared"


def test_the_catalogue_tells_published_corpora_apart(tmp_path):
    def corpus(folder, names):
        for name in names:
            write_audio(tmp_path / folder / name, tone(seed=list(f"{folder}{name}".encode())))
        return tmp_path / folder

    def ravdess(folder, actors):
        takes = [f"{emotion}-01-01-{take}" for emotion in ("04", "05") for take in ("01", "02")]
        return corpus(folder, [f"03-01-{take}-{actor}.wav" for take in takes for actor in actors])

    system = tonebench.train(ravdess("first", ["01", "02"]), "acoustic", tmp_path / "saved")
    emodb = corpus("third", ["03a01Wa.wav", "03a02Ta.wav", "08a01Wa.wav", "08a02Ta.wav"])
    assert exposure(evaluate(ravdess("second", ["03", "04"]), system)) == "in-distribution"
    assert exposure(evaluate(emodb, system)) == "cross-corpus"


@pytest.mark.parametrize("unit", ["speaker", "dialogue"])
@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
def test_another_spelling_of_a_name_does_not_hide_an_overlap(clips, tmp_path, unit, spelling):
    numbers = clips.pop("speaker").str.removeprefix("s")
    trained = clips.assign(**{unit: "0" + numbers})[:16:2]
    tested = clips.assign(**{unit: numbers.map(spelling.format)})[1::2]
    result = evaluate(tested, tonebench.train(trained, "acoustic", tmp_path / "saved"))
    assert f"4 {unit}s of the same name" in messages(result, f"{unit}_overlap")
