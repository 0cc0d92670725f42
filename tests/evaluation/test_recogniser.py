from pathlib import Path

import pytest

import tonebench
from tests.support import write_audio
from tonebench import InputError
from tonebench.media.audio import read_audio
from tonebench.protocols import emova

SPEECH = tonebench.load("demo").clips.query("speaker <= 'v05'")[::3]


def quieter_replies(clips, folder):
    """Replies that are quieter copies of the clips, each asked for in its clip's emotion."""
    items = clips[["id"]].assign(emotion=clips["label"], question="Say it.", text="It.")
    paths = [
        str(write_audio(folder / f"{clip.id}.wav", 0.9 * read_audio(Path(clip.path)).samples))
        for clip in clips.itertuples()
    ]
    references = emova.read_references(items)
    return emova.check(references, emova.read_replies({"mine": items[["id"]].assign(audio=paths)}))


def test_a_recogniser_is_not_trained_on_edited_copies_of_the_replies(tmp_path):
    replies = quieter_replies(SPEECH[SPEECH["label"].isin(["happy", "sad"])], tmp_path)
    with pytest.raises(InputError, match="cannot be trained on it"):
        emova.emotion_control(replies, emova.open_recogniser("acoustic", SPEECH))


def test_a_saved_recogniser_names_the_replies_that_it_was_trained_on(tmp_path):
    saved = tonebench.train(SPEECH[:16], "acoustic", tmp_path / "saved")
    replies = quieter_replies(SPEECH[8:24], tmp_path)
    record = emova.emotion_control(replies, emova.open_recogniser(saved, None))
    [finding] = [finding for finding in record.findings if finding.kind == "trained_on_test"]
    assert set(finding.clips) == set(SPEECH["id"][8:16])


def test_a_reply_that_is_removed_after_the_check_is_named(tmp_path):
    replies = quieter_replies(SPEECH[:4], tmp_path)
    (tmp_path / f"{SPEECH['id'].iloc[0]}.wav").unlink()
    with pytest.raises(InputError, match=r"v01_angry_1\.wav has changed"):
        emova.emotion_control(replies, emova.open_recogniser("acoustic", SPEECH))
