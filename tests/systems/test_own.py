"""A user's object with fit and predict."""

import random

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.svm import SVC

import tonebench
from tests.support import headline, messages, run_steps
from tonebench import InputError


def pitch(samples):
    return np.abs(np.fft.rfft(samples, 16_000)).argmax()


class NearestPitch:
    def pitches(self, corpus):
        return np.array([pitch(corpus.audio(clip)) for clip in corpus.clips["id"]], float)

    def fit(self, train):
        self.means = pd.Series(self.pitches(train)).groupby(train.clips["label"]).mean()

    def predict(self, test):
        odds = np.exp(-np.abs(self.pitches(test)[:, None] - self.means.to_numpy()) / 50)
        return pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=self.means.index)


def answering(answer):
    class Fixed:
        def fit(self, train):
            pass

        def predict(self, test):
            return answer(test)

    return Fixed()


def run(clips, system, **options):
    return tonebench.evaluate(clips, {"mine": system}, split="speakers:3", **options)


def uar(result, system="mine"):
    return headline(result.scores).loc[system, "value"]


@pytest.mark.parametrize("system", [NearestPitch(), NearestPitch], ids=["object", "class"])
def test_it_is_cross_validated_compared_and_recorded(clips, system, tmp_path):
    systems = [system, "acoustic"]
    tonebench.evaluate(clips, systems, split="speakers:3", out=tmp_path / "run")
    result = tonebench.reopen(tmp_path / "run")
    [name] = set(result.scores["system"]) - {"acoustic"}
    assert (name.endswith("NearestPitch"), uar(result, name)) == (True, 1)
    assert result.predictions.groupby("system")["fold"].nunique().tolist() == [3, 3]
    assert len(result.comparisons) > 0
    assert not messages(result, "shared_state")
    assert not hasattr(system, "means")


def test_the_test_clips_hold_nothing_that_gives_a_label_away(clips):
    extras = {"votes_sad": 1, "votes_angry": 2, "valence": 0.5, "copy": clips["label"], "sex": "f"}
    seen = set()

    def look(test):
        seen.update(test.clips)
        assert "classes" not in repr(test)
        return ["sad"] * len(test.clips)

    assert uar(run(clips.assign(**extras), answering(look))) == 0.5
    assert seen == {"id", "path", "speaker", "duration", "sex"}


class Remembering:
    def __init__(self):
        self.labels = {}

    def fit(self, train):
        self.labels.update(zip(train.clips["id"], train.clips["label"], strict=True))

    def predict(self, test):
        return [self.labels.get(clip, "sad") for clip in test.clips["id"]]


def test_what_an_object_remembers_stays_in_its_fold(clips):
    assert uar(run(clips, Remembering())) == 0.5


def test_a_memory_outside_the_object_is_refused(clips):
    class Shared(Remembering):
        labels = {}  # noqa: RUF012

        def __init__(self):
            pass

    with pytest.raises(InputError, match=r"mine, in fold 2: .* folds share what they learn"):
        run(clips, Shared())


def test_starting_from_a_shared_memory_is_flagged(clips):
    memory = {}

    class WarmStart(Remembering):
        def fit(self, train):
            super().fit(train)
            memory.update(self.labels)
            self.labels = dict(memory)

    assert "changes a global" in messages(run(clips, WarmStart()), "shared_state")


def test_it_is_seeded_and_leaves_the_generators_as_they_were(clips):
    import torch

    def guess(test):
        draws = np.random.rand(len(test.clips)) + torch.rand(len(test.clips)).numpy()  # noqa: NPY002
        return np.where(draws + random.random() > 1.5, "sad", "angry")

    def states():
        of_numpy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return random.getstate(), of_numpy, torch.get_rng_state().tolist()

    before = states()
    first, again, other = (run(clips, answering(guess), seed=s).predictions for s in (1, 1, 2))
    assert first.equals(again)
    assert not first["prediction"].equals(other["prediction"])
    assert states() == before


def test_answers_that_are_indexed_by_id_may_come_in_any_order(clips):
    truth = clips.set_index("id")["label"]
    assert uar(run(clips, answering(lambda test: truth[test.clips["id"]][::-1]))) == 1


def probabilities(*row, columns=("angry", "sad")):
    return lambda test: pd.DataFrame([row] * len(test.clips), columns=list(columns))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda test: ["sad"], "1 answer for 8 clips"),
        (lambda test: [None] * len(test.clips), "NaN or None for 8 clips"),
        (probabilities(np.nan, 1), "NaN or None"),
        (lambda test: ["glum"] * len(test.clips), "'glum', and the classes .* are angry, sad"),
        (lambda test: np.zeros(len(test.clips), int), "'0', and the classes"),
        (probabilities(0.5, 0.5, columns=("angry", "calm")), "'calm'"),
        (probabilities(2.5, -1.5), "no probabilities"),
        (lambda test: np.full((len(test.clips), 2), 0.5), "without their classes"),
        (lambda test: None, "gave None"),
        (lambda test: test.clips["label"], r"KeyError: 'label'\n(.|\n)*test_own.py.*line \d+"),
    ],
    ids=range(10),
)
def test_a_fault_names_the_system_the_fold_and_the_cause(clips, answer, cause):
    with pytest.raises(InputError, match=f"mine, in fold 1: predict .*{cause}"):
        run(clips, answering(answer))


def test_an_error_in_fit_keeps_the_user_s_line(clips):
    class Broken(Remembering):
        def fit(self, train):
            return 1 / 0

    with pytest.raises(InputError, match="fold 1: fit raised ZeroDivisionError") as raised:
        run(clips, Broken())
    assert "return 1 / 0" in str(raised.value)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_bare_classifier_is_pointed_to_probe(clips):
    with pytest.raises(InputError, match=r"tonebench\.Probe"):
        run(clips, SVC())


def test_it_is_named_in_text_and_cannot_be_saved(clips, tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(
        "class Sad:\n"
        "    def fit(self, train): pass\n"
        "    def predict(self, test): return ['sad'] * len(test.clips)\n"
    )
    monkeypatch.chdir(tmp_path)
    assert uar(run(clips, "python:my_models.Sad")) == 0.5
    with pytest.raises(InputError, match="never writes a pickle"):
        tonebench.train(clips.assign(path="absent.wav"), "python:my_models.Sad", tmp_path / "out")


def test_on_the_ladder_it_hears_the_noise_even_through_the_path(clips):
    class ByFile(NearestPitch):
        def pitches(self, corpus):
            return np.array([pitch(soundfile.read(p)[0]) for p in corpus.clips["path"]], float)

    costs = {"angry": {"false_alarm": 1, "miss": 5, "prevalence": 0.1}}
    parameters = {"split": "speakers:3", "conditions": ["noise:-30"], "costs": costs}
    result = run_steps("ladder", corpus=clips, systems={"mine": ByFile()}, **parameters)
    scores = result.scores.set_index(["metric", "condition"]).sort_index()["value"]
    assert scores["uar", "none"].min() == 1
    assert scores["changed_predictions", "noise:-30"].item() > 0
    assert scores["miss_rate"].item() < 0.5


def test_it_is_ranked_and_trained_in_the_other_benchmarks(clips):
    systems = {"mine": NearestPitch(), "svm": tonebench.Probe("acoustic", SVC())}
    ranked = run_steps("leaderboard", corpus=clips, predictions=[], systems=systems)
    assert set(ranked.ranks["system"]) == {"mine", "svm"}
    trained = run_steps("deepdialogue", systems=systems, per_class=12, probe="acoustic")
    assert {"mine", "svm"} <= set(trained.scores["system"])


def test_deepdialogue_trains_nothing_that_it_could_not_save(tmp_path):
    class Untouchable(Remembering):
        def fit(self, train):
            pytest.fail("it was trained")

    with pytest.raises(InputError, match="cannot be saved"):
        run_steps("deepdialogue", systems=[Untouchable()], per_class=12, save=tmp_path / "best")
