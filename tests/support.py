"""Small corpora and models, made on the spot."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import zlib
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
WHISPER = "openai/whisper-tiny"


def tone(hertz=200.0, seconds=0.3, rate=16_000, seed=0):
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.003, len(time))
    return (0.3 * np.sin(2 * np.pi * hertz * time) + noise).astype(np.float32)


def write_audio(path, samples=None, rate=16_000, **options):
    """With no samples, a sound that only this file name has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = tone(seed=zlib.crc32(path.stem.encode())) if samples is None else samples
    soundfile.write(path, samples, rate, **options)
    return path


def make_clips(folder, speakers=6, labels=("angry", "sad"), takes=2):
    """A table of clips whose pitch gives their label away."""
    rows = []
    for speaker in range(speakers):
        for number, label in enumerate(labels):
            for take in range(takes):
                clip = f"s{speaker}_{number}_{take}"
                samples = tone(130 + 110 * number + 3 * speaker + take, seed=len(rows))
                path = write_audio(folder / "audio" / f"{clip}.wav", samples)
                rows.append((clip, str(path), label, f"s{speaker}"))
    return pd.DataFrame(rows, columns=["id", "path", "label", "speaker"])


CLASSES = ["angry", "happy", "neutral", "sad"]


def make_labels(speakers=4, clips=12, classes=CLASSES):
    """Ids with leading zeros, and classes of unequal size."""
    rows = range(speakers * clips)
    cycle = [*classes, classes[0], classes[-2]]
    return pd.DataFrame(
        {
            "id": [f"{row:03}" for row in rows],
            "speaker": [f"s{row // clips}" for row in rows],
            "label": [cycle[row % len(cycle)] for row in rows],
        }
    )


def make_predictions(labels, skill=1.5, seed=0, classes=CLASSES):
    truth = labels["label"].to_numpy()[:, None] == np.array(classes)
    odds = np.exp(np.random.default_rng(seed).normal(size=truth.shape) + skill * truth)
    shares = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), labels.index, classes)
    answers = {"id": labels["id"], "prediction": shares.idxmax(axis="columns")}
    return pd.DataFrame(answers).join(shares.add_prefix("p_"))


def make_ratings(speakers=6, clips=20):
    """Arousal and valence from 1 to 7."""
    rng = np.random.default_rng(0)
    rows = range(speakers * clips)
    return pd.DataFrame(
        {
            "id": [f"c{row}" for row in rows],
            "speaker": [f"s{row // clips}" for row in rows],
            "arousal": rng.uniform(1, 7, len(rows)),
            "valence": rng.uniform(1, 7, len(rows)),
        }
    )


def rating_scores(result, metric="ccc", target="arousal"):
    """One row for each system, on all clips as they are."""
    scores = result.scores
    scores = scores[(scores["class"] == target) & (scores["condition"] == "none")]
    return headline(scores, metric)


def values(result, part="all", system=None):
    """One system's figures over all classes, by metric."""
    scores = result.scores
    scores = scores[(scores["slice"] == part) & scores["class"].isna()]
    scores = scores[scores["system"] == (system or scores["system"].iloc[0])]
    return scores.set_index("metric")["value"].to_dict()


def messages(result, kind):
    return " ".join(result.findings["message"][result.findings["kind"] == kind])


def findings(audit, kind):
    return [finding for finding in audit.findings if finding.kind == kind]


def headline(scores, metric="uar"):
    """One row for each system."""
    return scores[(scores["metric"] == metric) & (scores["slice"] == "all")].set_index("system")


def run_command(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, "-m", "tonebench", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=600,
    )


def save_tiny_model(folder, family, seed=0, **options):
    """The real architecture with random weights."""
    import torch
    import transformers

    torch.manual_seed(seed)
    if family == "whisper":
        config = transformers.WhisperConfig(
            d_model=16,
            encoder_layers=2,
            decoder_layers=1,
            encoder_attention_heads=2,
            decoder_attention_heads=2,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            **options,
        )
    else:
        config = transformers.AutoConfig.for_model(
            family,
            hidden_size=16,
            num_hidden_layers=2,
            num_attention_heads=2,
            intermediate_size=32,
            conv_dim=(8,) * 7,
            num_conv_pos_embeddings=16,
            num_conv_pos_embedding_groups=2,
            **options,
        )
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    model = transformers.AutoModel.from_config(config)
    with torch.no_grad():  # biases start at zero, which would hide padding that leaks
        for name, weights in model.named_parameters():
            if name.endswith("bias"):
                weights.normal_(0, 0.3)
    model.save_pretrained(folder)
    return str(folder)


def open_offline(browser, path, width=1280, height=800):
    page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
    trouble = []
    page.on("request", lambda request: trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.goto(path.as_uri())
    assert [item for item in trouble if not item.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def run_cells(path, tags=None, **parameters):
    """Execute a notebook's code without a kernel, so that a parameter can be any object."""
    names = {}
    for cell in json.loads(path.read_text())["cells"]:
        own_tags = set(cell["metadata"].get("tags", []))
        if cell["cell_type"] == "code" and (tags is None or own_tags & tags):
            exec("".join(cell["source"]), names)
        if "parameters" in own_tags:
            names |= parameters
    return names["result"]


def run_steps(notebook, **parameters):
    """The result of one of the project's notebooks."""
    path = ROOT / "notebooks" / f"{notebook}.ipynb"
    return run_cells(path, {"parameters", "step"}, **parameters)


def spoil_cached_replies(cache, texts):
    """Leave only bare replies of format 1, and give the first these texts around their `{text}`."""
    for mark in list(cache.glob("v1/chat/*/*/*-finished")):
        mark.unlink()
    for path, text in zip(sorted(cache.glob("v1/chat/*/*/*")), texts, strict=False):
        reply = json.loads(path.read_bytes()[32:])
        reply["text"] = text.replace("{text}", reply["text"])
        payload = json.dumps(reply).encode()
        path.write_bytes(hashlib.sha256(payload).digest() + payload)


@contextmanager
def serving(handler):
    """The address of a server on loopback."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
