"""A small speech LLM of Qwen2-Audio's architecture, from whisper-tiny and SmolLM2-135M.

    python -m benchmarks.assembly OUT

It is a stand-in for a real one. The projector between the two is first fitted by ridge regression,
from each stretch of a training clip to the embedding of its label's word. It is then trained with a
LoRA adapter through the ordinary `llm:` path, on four classes of CREMA-D, and held-out speakers
are scored on what it writes.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.linear_model import Ridge
from transformers import Qwen2AudioForConditionalGeneration, Qwen2AudioProcessor

import tonebench
from tonebench.corpora.sampling import balanced_sample
from tonebench.media.audio import SAMPLE_RATE, read_audio

ENCODER = "openai/whisper-tiny"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLASSES = ["angry", "happy", "neutral", "sad"]
PER_CLASS = {"train": 70, "test": 30}
TRAINING = "+lora+projector+epochs=1+rate=5e-4+batch=4+tokens=12"

# Padding is masked, so a window that holds the clip gives what Whisper's 30 s would, for less.
_WINDOW_SECONDS = 6
_WINDOW_FRAMES = 50 * _WINDOW_SECONDS
_STRETCH_TOKENS = 12  # of 40 ms each
_RIDGE_PENALTY = 100
_ENCODER_SIZES = (
    "num_mel_bins",
    "d_model",
    "encoder_layers",
    "encoder_attention_heads",
    "encoder_ffn_dim",
)


def fit_projector(
    model: Qwen2AudioForConditionalGeneration, processor: Qwen2AudioProcessor, clips: pd.DataFrame
) -> None:
    """Fit it by regression: from a random one, a few hundred clips do not get past chance."""
    projector = model.model.multi_modal_projector
    encoded = []  # the hook adds what the projector is given
    hook = projector.register_forward_pre_hook(lambda _, inputs: encoded.append(inputs[0][0]))
    vectors = []
    labels = []
    with hook, torch.no_grad():
        for clip in clips.itertuples():
            audio = read_audio(Path(clip.path)).samples
            inputs = processor(
                text="<|AUDIO|>", audio=audio, sampling_rate=SAMPLE_RATE, return_tensors="pt"
            )
            model.model(**inputs)
            frames = encoded.pop()[: inputs["input_ids"].shape[1]]
            for stretch in frames.split(_STRETCH_TOKENS):
                vectors.append(stretch.mean(dim=0).numpy())
                labels.append(CLASSES.index(clip.label))

    tokenizer = processor.tokenizer
    tokens = [tokenizer.encode(f" {name}", add_special_tokens=False)[0] for name in CLASSES]
    embeddings = model.get_input_embeddings().weight[tokens].detach()
    targets = (embeddings - embeddings.mean(dim=0)).numpy()
    features = np.array(vectors)
    ridge = Ridge(_RIDGE_PENALTY).fit(features, targets[labels])
    gain = targets.std() / ridge.predict(features).std()
    projector.linear.weight.data = torch.tensor(gain * ridge.coef_).contiguous()
    projector.linear.bias.data = torch.tensor(gain * ridge.intercept_) + embeddings.mean(dim=0)


def assemble(folder: Path, training_clips: pd.DataFrame) -> None:
    """Join the encoder to the language model with a fitted projector, and save the whole."""
    encoder = transformers.WhisperModel.from_pretrained(ENCODER, dtype=torch.float32).encoder
    llm = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    tokenizer.add_tokens(["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"], special_tokens=True)
    torch.manual_seed(0)
    llm.resize_token_embeddings(len(tokenizer))

    sizes = {name: getattr(encoder.config, name) for name in _ENCODER_SIZES}
    config = transformers.Qwen2AudioConfig(
        audio_config=sizes | {"max_source_positions": _WINDOW_FRAMES},
        text_config=llm.config.to_dict() | {"tie_word_embeddings": False},
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    model = Qwen2AudioForConditionalGeneration(config)
    positions = {"embed_positions.weight": encoder.embed_positions.weight[:_WINDOW_FRAMES]}
    model.model.audio_tower.load_state_dict(encoder.state_dict() | positions)
    model.model.language_model.load_state_dict(llm.model.state_dict())
    model.lm_head.load_state_dict(llm.lm_head.state_dict())

    front_end = transformers.WhisperFeatureExtractor(chunk_length=_WINDOW_SECONDS)
    processor = Qwen2AudioProcessor(front_end, tokenizer)
    fit_projector(model.eval(), processor, training_clips)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def choose_clips() -> pd.DataFrame:
    """Return a balanced sample of CREMA-D, with every third speaker held out."""
    clips = tonebench.load("crema-d").clips
    clips = clips[clips["label"].isin(CLASSES)].filter(["id", "path", "label", "speaker"])
    clips["split"] = np.where(clips["speaker"].astype(int) % 3 == 0, "test", "train")
    return pd.concat(
        balanced_sample(rows, PER_CLASS[split], seed=0) for split, rows in clips.groupby("split")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out.resolve()
    clips = choose_clips()
    model = out / "assembly"
    if not model.exists():
        assemble(model, clips[clips["split"] == "train"])
    table = out / "crema-d-four.csv"
    clips.to_csv(table, index=False)

    systems = [f"assembly=llm:{model}{TRAINING}", f"probe:{ENCODER}"]
    parameters = {"corpora": [table], "systems": systems, "prompts": ["direct"], "split": "column"}
    result = tonebench.run("voxemo", parameters, out=out / "run")
    scores = result.scores[result.scores["metric"].isin(["uar", "parse_failure"])]
    print(scores[["system", "metric", "value", "low", "high", "n", "groups"]].round(3).to_string())
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
