import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import tonebench
from tests.support import WHISPER, headline, messages, run_steps, tone, write_audio
from tonebench.cli import main
from tonebench.corpora import alignment, audit
from tonebench.corpora.catalogue import entry_named
from tonebench.errors import InputError
from tonebench.protocols import holdout
from tonebench.protocols.holdout.arguments import parse_design
from tonebench.protocols.ladder import fit, pairs
from tonebench.records import Record
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.matrix import score_matrix

PITCH = {"angry": 130, "sad": 240, "happy": 350, "calm": 460, "neutral": 460}


def make_corpus(folder, number, labels, speakers=4):
    """Every corpus has the same ids and speakers' names, and sounds of its own."""
    rows = []
    for speaker in range(speakers):
        for label in labels:
            for take in range(2):
                clip = f"s{speaker}_{label}_{take}"
                hertz = PITCH[label] + 3 * speaker + take + 13 * number
                samples = tone(hertz, seed=1000 * number + len(rows))
                path = write_audio(folder / str(number) / f"{clip}.wav", samples)
                rows.append((clip, str(path), label, f"s{speaker}"))
    return pd.DataFrame(rows, columns=["id", "path", "label", "speaker"])


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    return {
        "a": make_corpus(folder, 0, ["angry", "sad", "happy", "calm"]),
        "b": make_corpus(folder, 1, ["angry", "sad"]),
        "c": make_corpus(folder, 2, ["angry", "sad", "happy", "neutral"]),
    }


def renamed(clips, prefix):
    return clips.assign(id=prefix + clips["id"], speaker=prefix + clips["speaker"])


def spy():
    """A system that notes the clips of each fit, and of each prediction after it."""
    seen = []

    class Spy:
        def fit(self, train):
            self.train = train.clips

        def predict(self, test):
            seen.append((self.train, test.clips))
            return [self.train["label"].iloc[0]] * len(test.clips)

    return Spy(), seen


def test_each_corpus_on_its_own_scores_as_it_does_alone(corpora):
    two = {"a": corpora["a"], "b": renamed(corpora["b"], "b")}
    result = tonebench.evaluate(two, "acoustic", split="speakers:2")
    alone = tonebench.evaluate({"b": two["b"]}, "acoustic", split="speakers:2")
    within = result.scores.query("corpus == 'b'").reset_index(drop=True)
    pd.testing.assert_frame_equal(within, alone.scores)
    assert result._record.provenance["independent_corpora"]
    assert "own classes (4, 2)" in result.to_latex()


def test_a_corpus_is_left_out_and_equal_ids_and_names_stay_apart(corpora):
    system, seen = spy()
    result = tonebench.evaluate(
        corpora, {"acoustic": "acoustic", "spy": system}, split="corpora", listen=True
    )
    rows = result.predictions.query("system == 'acoustic'")
    for name, clips in corpora.items():
        shared = clips[clips["label"].isin(["angry", "sad"])].sort_values("id")
        own = rows[rows["corpus"] == name].sort_values("id")
        assert own[["id", "label", "group"]].to_numpy().tolist() == (
            shared[["id", "label", "speaker"]].to_numpy().tolist()
        )
    for train, test in seen[-3:]:
        assert (len(train), len(test), train["speaker"].nunique()) == (32, 16, 8)
        assert set(train["path"]).isdisjoint(test["path"])
    assert set(result.scores["exposure"]) == {"cross-corpus"}
    assert (score_matrix(result._record).loc["acoustic", (slice(None), "value")] > 0.9).all()
    assert "calm (8), happy (8)" in messages(result, "classes_left_out")
    assert "count as different speakers" in messages(result, "speaker_names_shared")
    assert not result._record.provenance["independent_corpora"]

    latex = result.to_latex()
    assert latex.count(r"\begin{table}") == 1
    assert r"System & a & b & c & Mean \\" in latex
    reopened = tonebench.Result(Record.from_document(json.loads(result._record.to_json())))
    assert (repr(reopened), reopened.to_latex()) == (repr(result), latex)
    assert ">Mean<" in result._repr_html_()
    heard = [p for p in result._report.panels if p.question == "What do the mistakes sound like?"]
    assert [len(panel.items[-1].items) for panel in heard] == [4, 4, 4]


def test_pooled_training_holds_out_speakers_of_every_corpus(corpora):
    system, seen = spy()
    mixed = corpora | {"b": corpora["b"].drop(columns="speaker")}
    result = tonebench.evaluate(mixed, system, split="pooled:2")
    for train, test in seen[-2:]:
        assert train["corpus"].value_counts().tolist() == [8, 8, 8]
        assert set(train["speaker"]).isdisjoint(test["speaker"])
    uar = headline(result.scores)
    assert list(uar["grouped_by"]) == ["speaker", "clip", "speaker"]
    assert set(uar["n"]) == {16}
    assert set(uar["exposure"]) == {"in-distribution"}


@pytest.fixture(scope="module")
def overlapping(corpora, tmp_path_factory):
    """One clip of b's speaker s0 is a quieter copy of a clip by a's speaker s1."""
    samples, rate = soundfile.read(tonebench.load("demo").clips["path"][0])
    folder = tmp_path_factory.mktemp("copies")
    a = renamed(corpora["a"], "a")
    b = renamed(corpora["b"], "b")
    a.loc[a["id"] == "as1_sad_0", "path"] = str(write_audio(folder / "a.wav", samples, rate))
    b.loc[b["id"] == "bs0_sad_1", "path"] = str(write_audio(folder / "b.wav", samples / 2, rate))
    return holdout.load({"a": a, "b": b}, split="corpora")


@settings(max_examples=5)
@given(st.sampled_from(["corpora", "pooled:2", "pooled:4"]), st.integers(0, 99))
def test_no_fold_trains_on_a_copy_of_test_audio_or_on_its_speaker(overlapping, split, seed):
    checked = holdout.audit(overlapping, split, seed=seed)
    people = checked.pool.origins["group"].replace("bs0", "as1")
    for fold in checked.folds:
        assert set(people[list(fold.train)]).isdisjoint(people[list(fold.test)])
        assert len(fold.train) >= len(people) - len(fold.test) - 8
    assert sorted(clip for fold in checked.folds for clip in fold.test) == sorted(people.index)
    [shared] = [f for f in checked.audits[1].findings if f.kind == "shared_audio"]
    assert shared.clips == ("bs0_sad_1",)


def test_a_corpus_and_its_copy_leave_nothing_to_train_on(corpora):
    with pytest.raises(InputError, match="hold its recordings or its speakers"):
        tonebench.evaluate([corpora["b"], corpora["b"]], "acoustic", split="corpora")


def test_parts_of_one_published_corpus_share_their_speakers(corpora):
    ravdess = entry_named("ravdess")
    parts = {
        "x": replace(tonebench.load(corpora["a"].query("speaker != 's3'")), entry=ravdess),
        "y": replace(tonebench.load(corpora["b"].query("speaker != 's0'")), entry=ravdess),
    }
    system, seen = spy()
    result = tonebench.evaluate(parts, system, split="corpora")
    assert [set(train["speaker"]) for train, _ in seen[-2:]] == [{"ravdess/s3"}, {"ravdess/s0"}]
    assert set(result.scores["exposure"]) == {"in-distribution"}
    assert "Kept 8 clips out of training" in messages(result, "duplicate_overlap")


def test_a_confound_in_one_corpus_survives_pooling(corpora, tmp_path, capsys):
    clips = corpora["b"][:8]
    confounded = clips.assign(speaker=clips["label"] + clips["speaker"])
    sources = {"a": renamed(corpora["a"], "a"), "c": renamed(corpora["c"], "c"), "b": confounded}
    by_hand = pd.concat(sources.values()).query("label in ('angry', 'sad')")
    assert not messages(tonebench.audit(by_hand), "speaker_label_confound")

    result = tonebench.evaluate(sources, "acoustic", split="corpora")
    assert list(result.findings.query("kind == 'speaker_label_confound'")["corpus"]) == ["b"]
    assert "b: The label can be read from the voice" in result.to_latex()
    tonebench.train(sources, "acoustic", tmp_path / "system")
    assert "warning: b: The label can be read from the voice" in capsys.readouterr().err


def test_a_scheme_merges_labels_and_a_finished_models_answers(corpora):
    def calm(samples):
        return {"calm": 0.6, "neutral": 0.1, "sad": 0.3}

    result = tonebench.evaluate(corpora["a"], calm, scheme="seven")
    rows = result.predictions
    assert set(rows["label"]) == {"angry", "happy", "neutral", "sad"}
    assert set(rows["prediction"]) == {"neutral"}
    np.testing.assert_allclose(rows["p_neutral"], 0.7)
    assert "calm into neutral (8)" in messages(result, "label_merge")
    assert "label scheme seven" in repr(result)


def test_a_scheme_takes_the_place_of_the_shared_classes(corpora, tmp_path):
    data = holdout.load(corpora, "seven", split="corpora")
    checked = holdout.audit(data, "corpora")
    assert checked.pool.classes == ["angry", "happy", "neutral", "sad"]
    assert "Only other corpora have happy, neutral" in repr(checked.audits[1])
    for scheme, classes in [("own", 2), ("seven", 4)]:
        folder = tonebench.train(corpora, "acoustic", tmp_path / scheme, scheme=scheme)
        saved = json.loads((folder / "system.json").read_text())
        assert len(saved["classes"]) == classes
        assert saved["trained_on"]["clips"] == {2: 48, 4: 80}[classes]
    result = tonebench.evaluate(corpora["b"], folder)
    assert {"trained_on_test", "speaker_overlap"} <= set(result.findings["kind"])


def test_pooled_training_keeps_copies_of_another_corpus_test_set_out(overlapping, tmp_path):
    def with_split(corpus, tested):
        sides = np.where(corpus.clips["speaker"] == tested, "test", "train")
        return replace(corpus, clips=corpus.clips.assign(split=sides))

    sources = [with_split(overlapping[0], "as1"), with_split(overlapping[1], "bs3")]
    folder = tonebench.train(sources, "acoustic", tmp_path, split="column")
    assert json.loads((folder / "system.json").read_text())["trained_on"]["clips"] == 20


@pytest.mark.parametrize("split", ["speakers:5", "speakers:all", "column"])
def test_a_system_that_is_not_trained_needs_no_folds(corpora, split):
    clips = corpora["b"].query("speaker == 's0'").assign(split="test")
    result = tonebench.evaluate(clips, lambda samples: "sad", split=split)
    assert headline(result.scores)[["value", "n"]].to_numpy().tolist() == [[0.5, 4]]
    assert "no folds" in result.methods()
    assert messages(result, "no_interval")
    with pytest.raises(InputError, match=r"too few|fewer than two classes"):
        tonebench.evaluate(clips, ["acoustic", lambda samples: "sad"], split=split)


def test_tables_of_features_need_no_audio_but_ids_that_differ(corpora):
    tables = {name: corpora[name].drop(columns="path") for name in "bc"}
    distinct = {name: renamed(clips, name) for name, clips in tables.items()}
    for sources, split in [(distinct, "corpora"), (tables, "speakers:2")]:
        everything = pd.concat(sources.values()).drop_duplicates("id").set_index("id")
        probe = tonebench.Probe(pd.get_dummies(everything["label"], dtype=float))
        if sources is tables:
            with pytest.raises(InputError, match="more than one corpus has"):
                tonebench.evaluate(sources, probe, split=split)
        else:
            result = tonebench.evaluate(sources, probe, split=split)
            assert list(headline(result.scores)["value"]) == [1, 1]
            assert "No audio is in two corpora" not in repr(result)


def test_the_notebook_gives_what_the_function_gives(corpora, tmp_path):
    options = {"systems": ["acoustic"], "split": "pooled:2", "scheme": "four"}
    corpora = {name: corpora[name] for name in "ab"}
    result = run_steps("holdout", corpora=corpora, **options)
    pd.testing.assert_frame_equal(result.scores, tonebench.evaluate(corpora, **options).scores)
    assert "corpus" not in result._record.parameters
    page = (result.save(tmp_path) / "report.html").read_text()
    assert page.index(">Mean<") < page.index("a in detail") < page.index("b in detail")


def test_each_pair_is_also_tested_on_all_the_classes_that_it_shares(corpora):
    home, *others = holdout.load(corpora)
    checked = holdout.audit(home, "speakers:2")
    aligned = alignment.align(checked, others, seed=0, skip_unreadable=False, pairs=True)
    assert aligned.classes == ["angry", "sad"]
    base = fit(holdout.open_systems("acoustic"), checked)
    record = pairs.evaluate_pairs(base, aligned)
    uar = record.scores.query("metric == 'uar'")
    assert set(uar["slice"]) == {"classes:a+c"}
    assert set(uar["trained_on"] + uar["corpus"]) == {"aa", "ac", "ca", "cc"}
    assert set(uar["n"]) == {24}

    systems = {"acoustic": {"method": "acoustic"}}
    plain = Record(scores=holdout.score(base.predictions, checked))
    provenance = checked.provenance() | {"systems": systems}
    results = CorpusResults(replace(plain, provenance=provenance))
    record = replace(record, provenance=provenance)
    _, note, table = pairs.pair_items(record, aligned.provenance(), results)
    assert "angry, happy, sad. Chance is 33.3%" in note
    assert [row.name for row in table.rows if row.cells] == ["a", "c", "c", "a"]


@given(st.text("corpaled:speks0125", max_size=12) | st.integers(0, 999).map("pooled:{}".format))
def test_a_split_is_parsed_or_refused(text):
    try:
        design = parse_design(text, seed=0, corpora=2)
    except InputError:
        return
    assert design.trains_together == (text.partition(":")[0] in ("corpora", "pooled"))
    if text.startswith("pooled:"):
        assert int(design.split.removeprefix("speakers:")) == int(text[7:]) > 1


@pytest.fixture
def nothing_heavy(monkeypatch):
    """Decoding audio, importing torch and starting a notebook each fail the test."""
    monkeypatch.setattr(audit, "inspect_clips", lambda clips: pytest.fail("audio was decoded"))
    monkeypatch.setattr("tonebench.api.open_systems", lambda _: pytest.fail("a model was opened"))
    monkeypatch.setattr(holdout, "open_systems", lambda _: pytest.fail("a model was opened"))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("tonebench.api.run", lambda *_, **__: pytest.fail("a notebook was run"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"corpus": []}, "at least one corpus"),
        ({"corpus": ["demo", "nowhere"]}, "nowhere is not a file"),
        ({"corpus": ["demo", "demo"]}, "Two corpora are named 'demo'"),
        ({"corpus": ["demo", 3]}, "A corpus is a name"),
        ({"split": "corpora"}, "name at least two"),
        ({"corpus": ["demo", "b=demo"], "split": "corpus"}, "Did you mean 'corpora'"),
        ({"corpus": ["demo", "b=demo"], "split": "pooled:11"}, "Use --split pooled:10"),
        ({"split": "speakers:11"}, "too few for 11 folds"),
        ({"split": "column"}, "no split column"),
        ({"scheme": "fuor"}, "Did you mean 'four'"),
        ({"scheme": ["angry", "sad"]}, "A scheme is a name"),
        ({"systems": ["acoustic", "accoustic"]}, "Did you mean 'acoustic'"),
        ({"systems": []}, "at least one system"),
        ({"systems": 3}, "A system is text"),
        ({"seed": -1}, "seed must be between"),
        ({"listen": "perhaps"}, "true or false"),
        ({"out": 3}, "out must be text"),
    ],
)
def test_a_mistake_is_refused_before_any_audio_or_model(nothing_heavy, arguments, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.evaluate(**{"corpus": "demo", "systems": "acoustic"} | arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate demo nowhere -m acoustic", "nowhere is not a file"),
        ("evaluate demo -m acoustic --split corpora", "name at least two"),
        ("evaluate demo -m acoustic --scheme fuor", "Did you mean 'four'"),
        (f"evaluate demo -m probe:{WHISPER}+augmnt", "Did you mean 'augment'"),
        ("evaluate demo -m acoustic --scheduler local:0", "Write local:N"),
        ("train demo nowhere -m acoustic --scheduler local:2", "nowhere is not a file"),
        ("train demo b=demo -m acoustic --split corpora", "only one system is trained"),
        ("train demo -m acoustic --scheme fuor", "Did you mean 'four'"),
    ],
)
def test_a_command_refuses_a_mistake_as_early(nothing_heavy, tmp_path, capsys, arguments, cause):
    assert main([*arguments.split(), "--out", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err


def test_a_system_that_cannot_be_saved_is_refused_before_any_audio(monkeypatch, tmp_path):
    monkeypatch.setattr(audit, "inspect_clips", lambda clips: pytest.fail("audio was decoded"))
    with pytest.raises(InputError, match="sav"):
        tonebench.train("demo", spy()[0], tmp_path)


def test_a_pooled_system_knows_each_published_corpus_that_it_was_trained_on(corpora, tmp_path):
    def published(name, as_entry):
        return replace(tonebench.load(corpora[name]), name=name, entry=entry_named(as_entry))

    folder = tonebench.train(
        [published("a", "ravdess"), published("b", "emodb")], "acoustic", tmp_path
    )
    for entry, exposure in [("crema-d", "cross-corpus"), ("emodb", "in-distribution")]:
        result = tonebench.evaluate(published("c", entry), folder)
        assert set(result.scores["exposure"]) == {exposure}
        assert bool(messages(result, "speaker_overlap")) == (entry == "emodb")


def test_a_leaderboard_runs_a_finished_model_without_folds(corpora):
    result = run_steps("leaderboard", corpus=[corpora["b"]], systems=[lambda samples: "sad"])
    assert list(headline(result.scores)["n"]) == [16]


def test_the_ladder_offers_the_classes_of_each_pair(corpora):
    others = {name: renamed(corpora[name], name) for name in "bc"}
    options = {"systems": ["acoustic"], "split": "speakers:2", "conditions": []}
    result = run_steps(
        "ladder", corpus=corpora["a"], transfer=others, transfer_pairs=True, **options
    )
    assert "classes:table+c" in set(result.scores["slice"])
    assert "also tested on all of those" in result.methods()
    assert result.to_latex().count("Trained on c") == 2
