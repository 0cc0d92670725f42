import os
import signal
import socket
import threading
import time

import pandas as pd
import pytest

import tonebench
from tests.models.tiny_llms import save_tiny_llm
from tests.protocols.predict.helpers import joined
from tests.support import FIXTURES, WHISPER, run_command, run_steps
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.degradation import open_conditions
from tonebench.models import cluster
from tonebench.models.transcriber import Transcriber
from tonebench.systems.registry import open_systems


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    with (
        cluster._start_local_cluster("local:2") as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client
    tonebench.use_scheduler(None)


@pytest.fixture
def both(client, tmp_path, monkeypatch):
    """The outcome of some work in this process, and on the workers, each from an empty cache."""

    def run(work):
        outcomes = []
        for name, scheduler in (("local", None), ("workers", client)):
            monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / name))
            tonebench.use_scheduler(scheduler)
            outcomes.append(work(scheduler))
        tonebench.use_scheduler(None)
        return outcomes

    return run


def worker_models(client):
    return set(client.run(lambda: type(cluster._Worker.model).__name__).values())


def test_degraded_clips_are_rendered_and_encoded_on_the_workers(both, client, clips):
    audited = audit_corpus(tonebench.load(clips)).clips
    degraded = open_conditions("overlap:5+codec:gsm")[0].apply(audited, audited, seed=0)
    local, on_workers = both(lambda _: open_systems("acoustic")[0].features.matrix(degraded))
    assert (local == on_workers).all()
    assert "AcousticFeatures" in worker_models(client)


def test_a_timeline_is_the_same_on_workers(both, client):
    recording = joined()[0], 16_000
    system = FIXTURES / "system-format-1" / "acoustic"
    client.run(setattr, cluster._Worker, "model", None)
    local, on_workers = both(
        lambda scheduler: tonebench.predict(recording, system, timeline=True, scheduler=scheduler)
    )
    pd.testing.assert_frame_equal(local, on_workers)
    assert "AcousticFeatures" in worker_models(client)


def test_an_error_on_a_worker_reaches_the_user_as_it_is(client, clips, fresh_cache):
    audited = audit_corpus(tonebench.load(clips)).clips
    os.remove(audited["path"][3])  # noqa: PTH107
    tonebench.use_scheduler(client)
    with pytest.raises(InputError, match="can no longer be read"):
        open_systems("acoustic")[0].prepare(audited)


def test_generation_and_transcripts_are_the_same_on_workers(both, client, clips, tmp_path):
    system = f"llm:{save_tiny_llm(tmp_path / 'llm', 'qwen2_audio')}+tokens=4+at-once=2"
    local, on_workers = both(
        lambda scheduler: tonebench.evaluate(clips, system, scheduler=scheduler)
    )
    pd.testing.assert_frame_equal(local.predictions, on_workers.predictions)
    assert "LanguageModel" in worker_models(client)
    speech = audit_corpus(tonebench.load(tonebench.load("demo").clips[:2])).clips
    local, on_workers = both(lambda _: Transcriber(WHISPER).transcripts(speech))
    assert local == on_workers != ["", ""]
    assert "Transcriber" in worker_models(client)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_worker_killed_mid_run_changes_no_prediction(both, client, tmp_path, monkeypatch):
    monkeypatch.setenv("TONEBENCH_PRECISION", "int8")
    monkeypatch.setattr(cluster, "_MAX_BATCHES_PER_TASK", 1)
    victim = min(client.run(os.getpid).values())
    stored_at_the_kill = []

    def kill_once_it_has_begun():
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            if stored := list(tmp_path.glob("workers/*/features/*/*/*")):
                os.kill(victim, signal.SIGKILL)
                stored_at_the_kill.append(len(stored))
                return
            time.sleep(0.01)

    threading.Thread(target=kill_once_it_has_begun, daemon=True).start()
    local, on_workers = both(
        lambda scheduler: tonebench.evaluate("demo", f"probe:{WHISPER}", scheduler=scheduler)
    )
    assert 0 < stored_at_the_kill[0] < 240
    pd.testing.assert_frame_equal(local.predictions, on_workers.predictions, check_exact=True)
    assert on_workers._record.provenance["systems"] == local._record.provenance["systems"]
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_the_option_starts_and_stops_a_local_cluster(tmp_path):
    options = ["-m", "acoustic", "--scheduler", "local:2", "--out", tmp_path / "run"]
    done = run_command("evaluate", "demo", *options, TONEBENCH_CACHE=str(tmp_path / "cache"))
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    alone = tonebench.evaluate("demo", "acoustic")
    assert tonebench.reopen(tmp_path / "run").scores["value"].tolist() == pytest.approx(
        alone.scores["value"].tolist(), nan_ok=True
    )


def test_a_scheduler_that_cannot_be_used_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        faults = {
            "local:0": "local:N",
            "local": "local:N",
            "slurm": "neither",
            f"tcp://127.0.0.1:{closed.getsockname()[1]}": "Cannot reach",
        }
        for scheduler, cause in faults.items():
            with pytest.raises(InputError, match=cause):
                run_steps("holdout", scheduler=scheduler)


@pytest.mark.parametrize(
    ("n_gpus", "visible", "expected"),
    [(0, "3", []), (2, "", ["0", "1"]), (2, "3,5", ["3", "5"])],
)
def test_local_workers_get_only_the_gpus_that_this_process_sees(
    monkeypatch, n_gpus, visible, expected
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: n_gpus)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cluster._visible_gpus() == expected
