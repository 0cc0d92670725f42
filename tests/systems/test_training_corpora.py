"""A checkpoint that is tested on a corpus that it was trained on."""

from dataclasses import replace
from pathlib import Path

import pytest

import tonebench
from tests.models.tiny_checkpoints import save_classifier
from tests.support import WHISPER, headline, messages, write_audio
from tonebench.corpora.catalogue import catalogue
from tonebench.models.checkpoint import Checkpoint, open_checkpoint
from tonebench.systems.training_corpora import TrainingCorpora, known_checkpoints

EHCALABRES = "wav2vec2-lg-xlsr-en-speech-emotion-recognition"
CERTAIN = ("in-distribution", ["trained_on_corpus"])
POSSIBLE = ("undeclared", ["may_be_trained_on_corpus"])
AS_DECLARED = ("zero-shot", [])


@pytest.fixture(scope="module")
def ravdess(tmp_path_factory):
    """Tones under the names of RAVDESS's files."""
    folder = tmp_path_factory.mktemp("corpora") / "RAVDESS"
    for actor in range(1, 7):
        for emotion in (4, 5):
            write_audio(folder / f"Actor_0{actor}" / f"03-01-0{emotion}-01-01-01-0{actor}.wav")
    return tonebench.load(folder)


def verdict(checkpoint, corpus):
    training = TrainingCorpora(checkpoint)
    kinds = [finding.kind for finding in training.findings("system", corpus)]
    return training.exposure(corpus, "zero-shot"), kinds


def in_folder(folder):
    return Checkpoint(str(folder), Path(folder), "", on_hub=False)


def test_every_listed_corpus_is_in_the_catalogue():
    for known in known_checkpoints():
        assert set(known.corpora) <= catalogue().keys()
        if "emotion2vec/emotion2vec_plus_large" in known.models:
            assert set(known.corpora) == {name for name in catalogue() if catalogue()[name].emobox}


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (EHCALABRES, CERTAIN),
        (f"models--ehcalabres--{EHCALABRES}/snapshots/abc", CERTAIN),
        ("emotion2vec_plus_large", POSSIBLE),
        ("hubert-large-superb-er", AS_DECLARED),
        ("mine", AS_DECLARED),
    ],
)
def test_a_known_checkpoint_is_recognised_in_a_folder(ravdess, tmp_path, folder, expected):
    assert verdict(in_folder(tmp_path / folder), ravdess) == expected


@pytest.mark.parametrize(("owner", "expected"), [("ehcalabres", CERTAIN), ("another", POSSIBLE)])
def test_a_known_name_under_another_owner_is_only_a_sign(ravdess, tmp_path, owner, expected):
    (tmp_path / "README.md").touch()
    assert verdict(Checkpoint(f"{owner}/{EHCALABRES}", tmp_path, "", True), ravdess) == expected


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("---\ndatasets:\n- tess\n- someone/RAVDESS\n---\n# Model", CERTAIN),
        ("\ufeff---\r\ndatasets: ravdess\r\n---\r\n", CERTAIN),
        ("---\ndatasets: [someone/ravdess_speech_16k]\n---", POSSIBLE),
        ("---\ndatasets: [ravdess/crema-d, {name: 3}]\n---\nBeats others on RAVDESS.", AS_DECLARED),
        ("# Model\n---\ndatasets: ravdess\n---\n", AS_DECLARED),
        ("---\ndatasets: [\n---\n", AS_DECLARED),
    ],
)
def test_the_datasets_of_a_card_are_read(ravdess, tmp_path, card, expected):
    (tmp_path / "README.md").write_bytes(card.encode())
    assert verdict(in_folder(tmp_path), ravdess) == expected


def test_the_card_of_a_model_on_the_hub_is_downloaded():
    assert open_checkpoint(WHISPER).path("README.md").read_text("utf-8").startswith("---")


def test_an_own_table_matches_only_by_its_name(ravdess, tmp_path):
    checkpoint = in_folder(tmp_path / EHCALABRES)
    assert verdict(checkpoint, replace(ravdess, entry=None, name="ravdess_test")) == POSSIBLE
    assert verdict(checkpoint, replace(ravdess, entry=None, name="calls")) == AS_DECLARED


@pytest.mark.parametrize(
    ("name", "expected"), [(EHCALABRES, CERTAIN), ("emotion2vec_plus_large", POSSIBLE)]
)
def test_the_page_says_so_above_the_scores(ravdess, tmp_path, name, expected):
    exposure, [kind] = expected
    system = f"classifier:{save_classifier(tmp_path / name)}+exposure=zero-shot"
    result = tonebench.evaluate(ravdess, system, out=tmp_path / "run")
    assert headline(result.scores)["exposure"].item() == exposure
    assert "trained on RAVDESS" in messages(result, kind)
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert page.index("trained on RAVDESS") < page.index("<table")
    assert "No speaker is in both" not in page
    assert "trained on other clips" not in page
    assert messages(tonebench.score(tmp_path / "run", ravdess), kind) == messages(result, kind)
