import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import nbformat
import pytest

import tonebench
from tests.support import make_clips, make_labels, make_predictions, run_command
from tonebench.about import DEMO
from tonebench.cli import main
from tonebench.corpora import locate, places
from tonebench.progress import INTERVAL_VARIABLE


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    clips = make_clips(folder)
    clips.to_csv(folder / "good.csv", index=False)
    clips.assign(label="sad").to_csv(folder / "one-class.csv", index=False)
    clips[:12].to_csv(folder / "three-speakers.csv", index=False)
    tonebench.evaluate(clips, "acoustic", out=folder / "run")
    return folder


@pytest.fixture
def empty_hub():
    class NotFound(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_refused(study, arguments, cause, **environment):
    before = {path.name: path.read_bytes() for path in (study / "run").iterdir()}
    done = run_command(*arguments, "--out", "run", cwd=study, **environment)
    assert (done.returncode, done.stdout) == (2, "")
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr
    assert {path.name: path.read_bytes() for path in (study / "run").iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate nowhere", "nowhere is not a file, a folder"),
        ("evaluate audio", "no layout that tonebench knows"),
        ("evaluate one-class.csv", "at least two classes"),
        ("evaluate three-speakers.csv", "3 speakers, too few for 5 folds"),
        ("evaluate good.csv -m accoustic", "Did you mean 'acoustic'"),
        ("evaluate good.csv --spilt random:5", "Did you mean '--split'"),
        ("score nowhere.csv --corpus good.csv", "Cannot read nowhere.csv"),
        ("score good.csv --corpus good.csv --sheme four", "Did you mean '--scheme'"),
        ("run holdout -p corpsu demo", "Did you mean 'corpus'"),
        ("run holdout -p seed 1 -p seed 2", "given twice"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_last_run(study, arguments, cause):
    assert_refused(study, arguments.split(), cause)


def test_an_unknown_model_is_refused(study, empty_hub):
    arguments = ["evaluate", "good.csv", "-m", "acoustic", "-m", "probe:nobody/nothing"]
    assert_refused(study, arguments, "has no such public model", HF_ENDPOINT=empty_hub)


def test_an_unreachable_hub_is_named(study):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        arguments = ["evaluate", "good.csv", "-m", "probe:nobody/nothing"]
        assert_refused(study, arguments, "cannot be reached", HF_ENDPOINT=hub)


@pytest.mark.parametrize(
    ("kilobytes", "cause"), [(10, "Cannot write run: File too large"), (150, "Cannot write /")]
)
def test_a_failed_write_names_its_path_and_leaves_the_last_run(study, tmp_path, kilobytes, cause):
    # setrlimit(2): past RLIMIT_FSIZE a write fails, as it does on a full disk.
    labels = make_labels(speakers=10, clips=400)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    make_predictions(labels).to_csv(tmp_path / "mine.csv", index=False)
    limit = f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, [{kilobytes}_000] * 2)"
    (tmp_path / "sitecustomize.py").write_text(limit)
    arguments = ["run", "leaderboard", "-p", "corpus", tmp_path / "labels.csv"]
    arguments += ["-p", "predictions", tmp_path / "mine.csv"]
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    assert_refused(study, arguments, cause, PYTHONPATH=search_path, PYTHONDONTWRITEBYTECODE="1")


def test_a_full_disk_in_any_cell_is_bad_input(study, tmp_path):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("needs /dev/full")
    cell = nbformat.v4.new_code_cell("open('/dev/full', 'wb', buffering=0).write(b'x')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "study.ipynb")
    assert_refused(study, ["run", tmp_path / "study.ipynb"], "No space left on device")


def test_progress_reaches_the_terminal_and_a_repeat_run_encodes_nothing(
    study, fresh_cache, tmp_path
):
    (tmp_path / "slow.py").write_text(  # work that takes under a second shows no progress
        "import time\ndef predict(samples): return time.sleep(0.1) or 'sad'\npredict.version = '1'"
    )
    arguments = ["evaluate", study / "good.csv", "-m", "acoustic", "-m", "python:slow.predict"]
    often = {INTERVAL_VARIABLE: "0.1"}
    first, repeat = (run_command(*arguments, cwd=tmp_path, **often) for _ in range(2))
    assert "24/24" in first.stderr
    assert "left]" in first.stderr
    assert "24/24" not in repeat.stderr
    (run,) = (tmp_path / "reports").iterdir()
    assert str(run / "report.html") in repeat.stdout
    provenance = json.loads((run / "results.json").read_text())["provenance"]
    assert provenance["systems"]["acoustic"]["encoded"] == 0
    run_command(*arguments, "--seed", 1, cwd=tmp_path)
    assert len(list((tmp_path / "reports").iterdir())) == 2


def test_with_no_corpus_the_choice_is_announced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(places, "CHECKOUT", None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TONEBENCH_DATA", str(tmp_path))
    assert locate.default_corpus() == "demo"
    assert "zenodo.org" in capsys.readouterr().err
    (tmp_path / "data" / "raw" / "RAVDESS").mkdir(parents=True)
    assert locate.default_corpus() == "ravdess"
    assert "using RAVDESS" in capsys.readouterr().err


@pytest.mark.parametrize(("split", "status"), [("speakers:3", 0), ("random:3", 1)])
def test_audit_exits_1_on_an_error_and_prints_only_json(study, capsys, split, status):
    assert main(["audit", str(study / "good.csv"), "--split", split, "--json"]) == status
    assert len(json.loads(capsys.readouterr().out)["findings"]) == status


def test_score_needs_no_audio_saves_only_on_request_and_keeps_no_path(
    tmp_path, monkeypatch, capsys
):
    labels = make_labels()
    labels.assign(path="gone/" + labels["id"] + ".wav", start=0).to_csv(tmp_path / "labels.csv")
    make_predictions(labels).assign(id=f"{tmp_path}/" + labels["id"]).to_csv(tmp_path / "a=b.csv")
    monkeypatch.chdir(tmp_path)
    files = [str(tmp_path / "a=b.csv"), f"=1+1={tmp_path / 'a=b.csv'}"]
    command = ["score", *files, "--corpus", str(tmp_path / "labels.csv"), "--json"]
    assert main([*command, "--exposure", "=1+1=zero-shot"]) == 0
    printed = capsys.readouterr().out
    exposures = {score["system"]: score["exposure"] for score in json.loads(printed)["scores"]}
    assert exposures == {"a=b": "undeclared", "=1+1": "zero-shot"}
    assert str(tmp_path) not in printed
    assert len(list(tmp_path.iterdir())) == 2
    assert main([*command, "--out", "run", "--aggregates-only"]) == 0
    assert capsys.readouterr().out == (tmp_path / "run" / "results.json").read_text()
    assert not (tmp_path / "run" / "predictions.csv").exists()


def test_list_names_corpora_notebooks_and_systems(capsys):
    assert main(["list"]) == 0
    printed = capsys.readouterr().out
    assert all(
        name in printed
        for name in ("demo (present)", "crema-d", "leaderboard", "probe:MODEL", "seven")
    )


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["nonsense"], "pandas"),
        (["--help"], "pandas"),
        (["--help"], "torch"),
        (["list"], "torch"),
        (
            ["score", str(DEMO / "predictions" / "simulated-careful.csv"), "--corpus", "demo"],
            "torch",
        ),
        (["audit", "demo", "--split", "speakers:5"], "torch"),
    ],
)
def test_light_commands_do_not_import_heavy_libraries(arguments, unwanted):
    run = f"import sys, tonebench.cli as c\ntry: c.main({arguments})\n"
    code = f"{run}finally: sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
