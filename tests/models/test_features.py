import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tonebench
from tests.support import tone, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.models.features import Features

pytestmark = pytest.mark.usefixtures("fresh_cache")


class FirstSamples:
    """An extractor whose vector is a clip's first samples, and which can be interrupted."""

    batch_seconds = 1.25

    def __init__(self, version=1, stop_after=math.inf):
        self.recipe = {"version": version}
        self.stop_after = stop_after
        self.seen = 0

    def start(self):
        return ThreadPoolExecutor(1)

    def __call__(self, clips):
        if self.seen >= self.stop_after:
            raise KeyboardInterrupt
        self.seen += len(clips)
        return [clip[:8] for clip in clips]


def audited(clips):
    return audit_corpus(tonebench.load(clips)).clips


def extract(clips, **options):
    features = Features(FirstSamples(**options), "test")
    features.keep_in_memory(audited(clips))
    return features


def computed(clips, **options):
    return extract(clips, **options).provenance()["encoded"]


def test_only_new_audio_or_a_new_recipe_is_computed(clips, tmp_path):
    assert [computed(clips), computed(clips), computed(clips, version=2)] == [24, 0, 24]
    clips.loc[0, "path"] = str(Path(clips["path"][0]).rename(tmp_path / "moved.wav"))
    write_audio(Path(clips["path"][1]), tone(999))
    edited = extract(clips)
    assert edited.provenance()["encoded"] == 1
    np.testing.assert_allclose(edited.matrix(audited(clips))[1], tone(999)[:8], atol=1e-4)


def test_an_interrupted_run_resumes(clips):
    with pytest.raises(KeyboardInterrupt):
        extract(clips, stop_after=8)
    assert computed(clips) == 16


def test_runs_can_share_the_cache_at_once(clips):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(extract, [clips] * 3))
    again = extract(clips)
    table = audited(clips)
    assert again.provenance()["encoded"] == 0
    for result in results:
        np.testing.assert_array_equal(result.matrix(table), again.matrix(table))


def test_a_damaged_entry_is_computed_again(clips, fresh_cache):
    extract(clips)
    cut, altered, *_ = fresh_cache.glob("*/features/*/*/*")
    cut.write_bytes(cut.read_bytes()[:-3])
    altered.write_bytes(altered.read_bytes()[:-4] + b"abcd")
    assert computed(clips) == 2


def test_a_file_edited_after_the_audit_is_not_cached_under_its_old_hash(clips):
    table = audited(clips)
    write_audio(Path(table["path"][0]), tone(999))
    with pytest.raises(InputError, match="changed since it was audited"):
        Features(FirstSamples(), "test").keep_in_memory(table)


def test_a_cache_that_cannot_be_written_names_its_setting(clips, fresh_cache):
    fresh_cache.write_text("a file in the way")
    with pytest.raises(InputError, match="TONEBENCH_CACHE"):
        extract(clips)
