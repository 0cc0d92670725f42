import numpy as np

import tonebench
from tests.support import save_tiny_model
from tonebench.protocols import holdout
from tonebench.systems.registry import open_systems
from tonebench.systems.ridge import TunedRidge


def test_altered_copies_stay_on_their_clip_s_side_and_are_never_tested(
    tmp_path, clips, fresh_cache
):
    noise, labels = np.random.default_rng(0).normal(size=(80, 200)), np.arange(80) % 2
    probe = TunedRidge().fit(np.tile(noise, (3, 1)), labels, np.zeros(80))
    assert np.mean(probe.held_out_.argmax(axis=1) == labels) < 0.7
    result = tonebench.evaluate(
        clips, f"probe:{save_tiny_model(tmp_path / 'm', 'whisper')}+augment"
    )
    [facts] = result._record.provenance["systems"].values()
    assert (facts["encoded"], len(result.predictions)) == (72, 24)


def test_test_speakers_influence_nothing_about_their_fold():
    def first_fold(clips):
        checked = holdout.audit(tonebench.load(clips), "column")
        return holdout.predict(open_systems("acoustic"), checked).set_index("id").filter(like="p_")

    clips = tonebench.load("demo").clips
    clips["split"] = np.where(clips["speaker"] <= "v02", "test", "train")
    before = first_fold(clips)
    tested = clips["split"] == "test"
    clips.loc[tested, "label"] = np.roll(clips["label"][tested], 7)
    after = first_fold(clips[clips["speaker"] != "v02"])
    np.testing.assert_allclose(after, before.loc[after.index], atol=1e-12)
