"""A hub on loopback, which answers as huggingface_hub's `hf_raise_for_status` expects."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file

from tests.support import WHISPER, make_clips, save_tiny_model, serving
from tonebench import InputError
from tonebench.models.checkpoint import open_checkpoint

COMMIT = "c" * 40


def hub_with(root):
    """Serve the folders `root/OWNER/NAME`."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self):
            status, body = self.find()
            self.send_response(status)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", len(body))
            if status == 404:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def find(self):
            repository, _, rest = self.path.partition("/resolve/")
            file = root / repository.strip("/") / rest.partition("/")[2]
            return (200, file.read_bytes()) if file.is_file() else (404, b"")

    return Hub


def refusing(status, code):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    return Hub


@pytest.fixture
def use_hub(monkeypatch, tmp_path):
    def use(url, token=None):
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", token or "")

    return use


@pytest.mark.parametrize(
    ("status", "code", "token", "cause"),
    [
        (401, "GatedRepo", None, "is gated. Accept its terms.* set HF_TOKEN"),
        (403, "GatedRepo", "hf_test", "is gated.* wait until access is granted"),
        (401, "", None, "Check the spelling. If it is private, set HF_TOKEN"),
        (404, "RepoNotFound", "hf_test", "Check the spelling.* your token has no access"),
        (401, "", "hf_test", "refuses your token"),
        (404, "EntryNotFound", None, "lacks a file"),
        (429, "", None, "limits your rate"),
    ],
)
def test_each_refusal_has_its_own_message_at_once(use_hub, status, code, token, cause):
    with serving(refusing(status, code)) as url:
        use_hub(url, token)
        with pytest.raises(InputError, match=cause):
            open_checkpoint("some/model")


def test_an_unreachable_hub_and_offline_mode_are_told_without_retries(use_hub, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        use_hub(f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(InputError, match="cannot be reached"):
            open_checkpoint("some/model")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(InputError, match="HF_HUB_OFFLINE forbids"):
            open_checkpoint("some/model")
    assert not pauses


def test_weights_that_are_refused_are_not_called_missing(use_hub, tmp_path):
    save_tiny_model(tmp_path / "served/some/model", "wav2vec2")
    with serving(hub_with(tmp_path / "served")) as url:
        use_hub(url)
        checkpoint = open_checkpoint("some/model")
    with serving(refusing(429, "")) as url:
        use_hub(url)
        with pytest.raises(InputError, match="limits your rate"):
            checkpoint.weights_files()


def as_pickled_weights(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def save_defaults(root):
    """Tiny instances, with files as the hub lists them for wavlm-base-sv and DialoGPT-medium."""
    encoders = {
        "facebook/wav2vec2-base": "wav2vec2",
        "facebook/hubert-base-ls960": "hubert",
        "microsoft/wavlm-base-plus": "wavlm",
        "microsoft/wavlm-base-sv": "wavlm",
    }
    for name, family in encoders.items():
        save_tiny_model(root / name, family, tdnn_dim=(8,) * 5)
    speaker = root / "microsoft/wavlm-base-sv"
    config = transformers.AutoConfig.from_pretrained(speaker)
    transformers.WavLMForXVector(config).save_pretrained(speaker)

    dialogue = root / "microsoft/DialoGPT-medium"
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(dialogue)
    gpt = open_checkpoint("distilbert/distilgpt2")
    for file in ("vocab.json", "merges.txt"):  # it has GPT-2's, and no tokenizer.json
        (dialogue / file).write_bytes(gpt.path(file).read_bytes())
    for name in [*encoders, "microsoft/DialoGPT-medium"]:
        as_pickled_weights(root / name)

    large = root / "openai/whisper-large-v3"
    save_tiny_model(large, "whisper", num_mel_bins=128)
    config = transformers.AutoConfig.from_pretrained(large)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(large)
    transformers.WhisperFeatureExtractor(feature_size=128).save_pretrained(large)
    for file in ("generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        (large / file).write_bytes(open_checkpoint(WHISPER).path(file).read_bytes())


LOADING = """
import json, sys
from pathlib import Path
import distributed, tonebench
from tonebench.corpora.audit import audit_corpus
from tonebench.models.perplexity import PerplexityModel
from tonebench.models.speaker import SpeakerEncoder
from tonebench.models.transcriber import Transcriber

corpus = tonebench.load("clips.csv")
clips = audit_corpus(corpus).clips
rows = {
    "speaker": SpeakerEncoder("microsoft/wavlm-base-sv").embed(clips),
    "perplexity": PerplexityModel("microsoft/DialoGPT-medium").losses(["Hello."] * len(clips)),
    "transcripts": Transcriber("openai/whisper-large-v3").transcripts(clips),
    "wav2vec2": tonebench.features(corpus, "facebook/wav2vec2-base"),
    "wavlm": tonebench.features(corpus, "microsoft/wavlm-base-plus"),
}
elsewhere = str(Path("worker").absolute())
with distributed.LocalCluster(
    n_workers=1, processes=True, host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    env={"HOME": elsewhere, "HF_HOME": elsewhere, "TONEBENCH_CACHE": elsewhere},
) as cluster:
    tonebench.use_scheduler(cluster)
    rows["hubert"] = tonebench.features(corpus, "facebook/hubert-base-ls960")
    tonebench.use_scheduler(None)
print(json.dumps([len(values) for values in rows.values()]))
"""


def test_the_default_models_load_from_the_hub_also_on_a_worker_with_its_own_cache(tmp_path):
    # The other defaults are the real Whisper, wav2vec 2.0 and DINOv2 that other tests download.
    save_defaults(tmp_path / "served")
    make_clips(tmp_path, speakers=1, takes=1).to_csv(tmp_path / "clips.csv", index=False)
    with serving(hub_with(tmp_path / "served")) as url:
        environment = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "client"), "HF_TOKEN": ""}
        done = subprocess.run(
            [sys.executable, "-c", LOADING],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [2] * 6
    holders = tmp_path.glob("*/hub/*hubert*/snapshots/*/pytorch_model.bin")
    assert [Path(path).relative_to(tmp_path).parts[0] for path in holders] == ["worker"]
