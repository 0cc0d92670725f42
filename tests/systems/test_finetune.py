import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import (
    make_clips,
    messages,
    run_steps,
    save_tiny_model,
    tone,
    values,
    write_audio,
)
from tonebench.corpora.audit import audit_corpus
from tonebench.models import encoder_classifier
from tonebench.models.batching import shuffled_batches
from tonebench.models.encoder import Encoder
from tonebench.systems.registry import open_systems

QUICK = "+rate=3e-3+batch=4"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    families = ("whisper", "wav2vec2", "hubert", "wavlm")
    return {name: save_tiny_model(tmp_path_factory.mktemp(name), name) for name in families}


def fitted(system, clips):
    [system] = open_systems([system])
    audited = audit_corpus(tonebench.load(clips)).clips
    return system, system.fit(audited, 0), audited


def weights(folder):
    files = sorted(Path(folder).rglob("*.safetensors"))
    return {name: w for file in files for name, w in safetensors.numpy.load_file(file).items()}


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "hubert", "wavlm"])
def test_each_family_learns_and_reloads_with_the_same_answers(models, clips, tmp_path, family):
    name = f"finetune:{models[family]}{QUICK}+epochs=6"
    system, trained, audited = fitted(name, clips)
    curve = system.provenance()["fits"][0]["curve"]
    assert curve[-1]["train_loss"] < curve[0]["train_loss"]
    before = trained.predict(audited)
    saved = tonebench.train(clips, name, tmp_path / "saved")
    after = tonebench.evaluate(clips, saved).predictions.set_index("id").loc[audited["id"]]
    assert after["p_angry"].to_numpy() == pytest.approx(before["p_angry"].to_numpy(), abs=1e-5)
    assert {path.suffix for path in saved.rglob("*.*")} == {".json", ".safetensors"}
    assert str(Path(models[family]).parent) not in "".join(
        p.read_text() for p in saved.rglob("*.json")
    )


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_a_clip_has_the_same_logits_alone_and_in_a_batch_and_is_heard_to_its_end(models, family):
    network = encoder_classifier.EncoderClassifier(Encoder(models[family]), classes=3, seconds=1)
    short, long = tone(150, 0.2), tone(300, 2.5)
    changed = np.concatenate([long[:-3000], tone(900, 3000 / 16_000)])
    with torch.no_grad():
        together, alone = network([short, long, changed]), network([short])
    assert together[0].numpy() == pytest.approx(alone[0].numpy(), abs=1e-5)
    assert not torch.allclose(together[1], together[2], atol=1e-5)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    models, clips, tmp_path, monkeypatch
):
    clips.to_csv(table := tmp_path / "clips.csv")
    name = f"finetune:{models['wav2vec2']}{QUICK}+epochs=3+anneal+head-rate=1e-2"
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / "unbroken"))
    unbroken = weights(tonebench.train(table, name, tmp_path / "a"))
    script = f"""
import itertools, os, tonebench
from tonebench.models import training
training.CHECKPOINT_SECONDS, step, steps = 0, training.Trainer._step, itertools.count()
def dying(*arguments):
    step(*arguments)
    if next(steps) == 7:
        os.kill(os.getpid(), 9)
training.Trainer._step = dying
tonebench.train({str(table)!r}, {name!r}, {str(tmp_path / "b")!r})
"""
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / "broken"))
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -9
    said = []
    monkeypatch.setattr("tonebench.models.training.say", said.append)
    resumed = weights(tonebench.train(table, name, tmp_path / "b"))
    assert said[0].endswith("resumes at epoch 2, step 3")
    assert all(np.array_equal(unbroken[name], resumed[name]) for name in unbroken)
    assert not list((tmp_path / "broken").rglob("*-checkpoint"))


def test_early_stopping_restores_the_best_epoch(models, clips, tmp_path, monkeypatch, fresh_cache):
    name = f"finetune:{models['whisper']}{QUICK}"
    scripted = iter([0.5, 0.9, 0.9, 0.6, 0.5, 0.9])
    monkeypatch.setattr(
        encoder_classifier.ClassificationTask, "validate", lambda _: (1.0, next(scripted))
    )
    stopped = tonebench.train(clips, f"{name}+patience=2", tmp_path / "stopped")
    [fit] = json.loads((stopped / "system.json").read_text())["fits"]
    assert (len(fit["curve"]), fit["best_epoch"]) == (4, 2)
    two = weights(tonebench.train(clips, f"{name}+epochs=2", tmp_path / "two"))
    assert all(np.array_equal(two[key], kept) for key, kept in weights(stopped).items())


def test_accumulating_a_batch_gives_its_gradient(models, clips, tmp_path, monkeypatch, fresh_cache):
    monkeypatch.setattr(encoder_classifier, "_DROPOUT", 0)
    name = f"finetune:{models['whisper']}+epochs=1+rate=1e-3+batch=8"
    whole, parts = (fitted(name + option, clips) for option in ("", "+accumulate=3"))
    assert parts[1].predict(parts[2])["p_sad"].to_numpy() == pytest.approx(
        whole[1].predict(whole[2])["p_sad"].to_numpy(), abs=1e-4
    )


def test_annealing_raises_and_lowers_both_rates(models, clips, monkeypatch):
    rates = []
    monkeypatch.setattr(
        torch.optim.AdamW, "step", lambda self: rates.append([g["lr"] for g in self.param_groups])
    )
    fitted(f"finetune:{models['whisper']}+rate=1+head-rate=5+anneal+epochs=1+batch=1", clips)
    body, head = np.array(rates).T
    assert (body[0], body.argmax(), body[-1]) == pytest.approx((0.25, 2, 0.025 / 0.9))
    assert head == pytest.approx(5 * body)


def test_frozen_layers_stay_as_they_were(models, clips, tmp_path):
    name = f"finetune:{models['whisper']}{QUICK}+epochs=1+freeze=1"
    before, after = (
        weights(models["whisper"]),
        weights(tonebench.train(clips, name, tmp_path / "s")),
    )
    parts = ("conv1", "layers.0.fc1", "layers.1.fc1")
    same = [
        np.array_equal(*(w[f"encoder.{part}.weight"] for w in (before, after))) for part in parts
    ]
    assert same == [True, True, False]


def test_half_precision_trains_with_a_scaled_loss(models, clips, monkeypatch):
    monkeypatch.setenv("TONEBENCH_PRECISION", "float16")
    system = fitted(f"finetune:{models['whisper']}{QUICK}+epochs=5", clips)[0]
    curve = system.provenance()["fits"][0]["curve"]
    assert curve[-1]["train_loss"] < curve[0]["train_loss"]


def test_validation_is_on_speakers_that_are_neither_trained_on_nor_tested(models, clips):
    system, trained, audited = fitted(f"finetune:{models['whisper']}{QUICK}+epochs=1", clips)
    [speaker] = set(audited["speaker"][trained.predict_held_out().index])
    assert system.provenance()["fits"][0]["clips"] == (clips["speaker"] != speaker).sum()


def test_the_target_s_class_order_and_spelling_change_nothing(models, tmp_path):
    clips = make_clips(tmp_path, labels=("sad", "happy", "angry"))
    saved = tonebench.train(clips, f"finetune:{models['whisper']}{QUICK}", tmp_path / "saved")
    other = clips[::-1].replace({"label": {"sad": "Sadness", "happy": "joy", "angry": "ANG"}})
    first, second = (tonebench.evaluate(corpus, saved) for corpus in (clips, other))
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
    assert values(first)["uar"] > 0.6


def test_it_climbs_the_ladder_and_is_trained_only_once(models, clips, fresh_cache):
    parameters = {"systems": f"finetune:{models['whisper']}{QUICK}+epochs=2", "split": "speakers:2"}
    parameters |= {"conditions": ["noise:10"], "costs": {"false_alarm": 1, "miss": 2}}
    first, again = (run_steps("ladder", corpus=clips, **parameters) for _ in range(2))
    assert [
        next(iter(r._record.provenance["systems"].values()))["fitted"] for r in (first, again)
    ] == [4, 0]
    pd.testing.assert_frame_equal(first.scores, again.scores)
    assert "fine-tuned" in first.methods()
    assert "ridge" not in first.methods()
    assert "Learning curves" in first.details().html


def test_long_training_clips_are_cut_and_counted(models, clips):
    write_audio(Path(clips["path"][0]), tone(130, seconds=1.2))
    system = f"finetune:{models['whisper']}+epochs=1+seconds=1"
    assert "first 1 s of 1 longer clip" in messages(
        tonebench.evaluate(clips, system, split="speakers:3"), "clips_cut"
    )


def test_a_loss_that_turns_nan_stops_the_run(models, clips):
    with pytest.raises(tonebench.InputError, match=r"NaN or infinite in epoch \d.*\+rate=1e\+12"):
        fitted(f"finetune:{models['whisper']}+rate=1e12+batch=4", clips)


def test_a_class_without_training_clips_stops_the_run(models, clips):
    clips.loc[0, "label"] = "bored"
    with pytest.raises(tonebench.InputError, match="no training clips of 'bored'"):
        tonebench.evaluate(clips, f"finetune:{models['whisper']}")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("epochs=0", "from 1"),
        ("rate=fast", "number"),
        ("freeze=3", "has 2"),
        ("epoch=2", "'epochs'"),
    ],
)
def test_a_faulty_option_is_refused(models, option, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        open_systems([f"finetune:{models['whisper']}+{option}"])


@given(st.lists(st.floats(0.1, 8), min_size=1, max_size=80), st.integers(1, 9))
def test_an_epoch_holds_each_clip_once(lengths, size):
    batches = shuffled_batches(lengths, size, np.random.RandomState(0))
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_a_head_from_the_probe_starts_with_the_probe_s_answers(models, family, clips):
    audited = audit_corpus(tonebench.load(clips)).clips
    train = audited[audited["speaker"] != "s0"]
    probe = open_systems(f"probe:{models[family]}")[0].fit(train, 0)
    [system] = open_systems(f"finetune:{models[family]}+from-probe+epochs=1+rate=1e-12")
    tuned = system.fit(train, 0, validation=audited.drop(train.index))
    expected = probe.predict(audited)["p_sad"].to_numpy()
    assert tuned.predict(audited)["p_sad"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_masks_and_copies_change_the_training_and_the_saved_system_answers_alike(
    models, clips, tmp_path
):
    name = f"finetune:{models['whisper']}+from-probe+epochs=1+rate=1e-4"
    answers = {}
    for options in ("", "+mask", "+mask+robust"):
        _, fit, audited = fitted(name + options, clips)
        answers[options] = fit.outputs.matrix(audited)[:, 1]
    assert len({tuple(values) for values in answers.values()}) == 3
    saved = tonebench.train(clips, f"{name}+mask+robust", tmp_path / "saved")
    rows = tonebench.predict(audited[["id", "path"]], saved)
    assert rows["p_sad"].to_numpy() == pytest.approx(answers["+mask+robust"], abs=1e-5)
