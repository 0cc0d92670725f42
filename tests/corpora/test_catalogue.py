"""The catalogue, and its layouts against EmoBox's real rows."""

import json
import os
import shutil
from pathlib import Path, PurePosixPath

import pytest

import tonebench
from tests.support import findings, write_audio
from tonebench import InputError
from tonebench.corpora.catalogue import catalogue, layouts
from tonebench.corpora.published import has_reader, recognise
from tonebench.labels import label_key

NAMED = [entry for entry in catalogue().values() if entry.layout.has_labels]
IN_EMOBOX = [entry for entry in catalogue().values() if entry.emobox]
WITHOUT_SPEAKERS = {"emozionalmente", "m3ed", "meld", "mer2023", "mesd", "msp-podcast", "resd"}


def test_the_catalogue_is_wide_and_every_layout_has_its_entry():
    entries = catalogue().values()
    assert len(entries) >= 35
    assert len(IN_EMOBOX) == 32
    assert len({language for entry in entries for language in entry.languages}) >= 15
    assert set(layouts()) <= set(catalogue())
    assert all(entry.source.startswith("http") and entry.classes for entry in entries)


@pytest.mark.parametrize("entry", NAMED, ids=lambda entry: entry.name)
def test_a_folder_of_each_corpus_is_recognised_as_that_one(entry, tmp_path):
    write_audio(tmp_path / "unpacked" / f"{entry.layout.example}.wav")
    corpus = tonebench.load(tmp_path)
    assert corpus.name == entry.name
    assert corpus.clips["label"].item() in entry.classes


def test_banglaser_is_not_read_with_the_classes_of_ravdess(tmp_path):
    names = ["Actor 05/03-01-03-01-01-01-05", "Actor 05/03-01-03-01-03-03-05"]
    assert recognise(tmp_path, [tmp_path / f"{name}.wav" for name in names]).name == "banglaser"


@pytest.mark.parametrize("entry", IN_EMOBOX, ids=lambda entry: entry.name)
def test_real_manifest_rows_load_with_their_labels_and_speakers(entry, tmp_path, monkeypatch):
    excerpt = Path(
        os.environ.get("TONEBENCH_DATA", "unset"), "../samples/emobox-excerpts", entry.emobox
    )
    if not excerpt.is_dir():
        pytest.skip("needs samples/emobox-excerpts beside TONEBENCH_DATA")
    manifests = Path(
        shutil.copytree(excerpt, tmp_path / "emobox" / entry.emobox, copy_function=shutil.copyfile)
    )
    manifests.chmod(0o755)
    lines = (excerpt / "rows.jsonl").read_text().splitlines()
    for role, part in {"train": lines[::2], "test": lines[1::2]}.items():
        (manifests / f"{entry.emobox}_{role}_fold_1.jsonl").write_text("\n".join(part))
    rows = list(map(json.loads, lines))
    for row in rows:  # under another prefix and extension
        listed = PurePosixPath(row.get("wav") or row["audio"])
        path = Path(tmp_path, entry.name, "mine", *listed.parts[2:])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".flac").touch()
    monkeypatch.setenv("TONEBENCH_DATA", str(tmp_path))
    corpus = tonebench.load(entry.name, split="emobox")
    assert len(corpus.clips) == len({row["key"] for row in rows})
    assert all(map(os.path.isfile, corpus.clips["path"]))
    assert ("speaker" in corpus.clips) == (entry.name not in WITHOUT_SPEAKERS)
    assert sum(label_key(label) in entry.classes for label in corpus.clips["label"]) > 25
    if entry.layout.has_labels:  # the file names and EmoBox agree
        assert not findings(corpus, "label_merge")
    elif not has_reader(entry):
        assert tonebench.load(entry.name).clips.equals(corpus.clips)


def test_a_corpus_that_needs_manifests_says_how_to_get_them(tmp_path, monkeypatch):
    write_audio(tmp_path / "resd" / "a.wav")
    monkeypatch.setenv("TONEBENCH_DATA", str(tmp_path))
    assert tonebench.available("corpora").set_index("name")["present"]["resd"]
    with pytest.raises(InputError, match="Pass --download, or name their folder"):
        tonebench.load("resd")
