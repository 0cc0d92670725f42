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
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.linear_model import Ridge

import tonebench
from tonebench.corpora.sampling import balanced_sample
from tonebench.media.audio import read_audio

EARS, BRAIN = "openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct"
CLASSES = ["angry", "happy", "neutral", "sad"]
PER_CLASS = {"train": 70, "test": 30}
TRAINING = "+lora+projector+epochs=1+rate=5e-4+batch=4+tokens=12"

# Padding is masked, so a window that holds the clip gives what Whisper's 30 s would, for less.
_WINDOW_SECONDS, _FRAMES_A_SECOND = 6, 50
_STRETCH, _PENALTY = 12, 100  # audio tokens, of 40 ms each; and the ridge's


def align(model: Any, processor: Any, clips: pd.DataFrame) -> None:
    """From a random projector, a few hundred clips do not get the model past chance."""
    words = [
        processor.tokenizer.encode(f" {name}", add_special_tokens=False)[0] for name in CLASSES
    ]
    embeddings = model.get_input_embeddings().weight[words].detach()
    targets, features, outputs = (embeddings - embeddings.mean(dim=0)).numpy(), [], []
    projector = model.model.multi_modal_projector
    with (
        projector.register_forward_pre_hook(lambda _, given: outputs.append(given[0][0])),
        torch.no_grad(),
    ):
        for clip in clips.itertuples():
            inputs = processor(
                text="<|AUDIO|>",
                audio=read_audio(Path(clip.path)).samples,
                sampling_rate=16_000,
                return_tensors="pt",
            )
            model.model(**inputs)
            frames = outputs.pop()[: inputs["input_ids"].shape[1]]
            features += [(part.mean(dim=0).numpy(), clip.label) for part in frames.split(_STRETCH)]
    means, labels = (np.array(column) for column in zip(*features, strict=True))
    ridge = Ridge(_PENALTY).fit(means, targets[np.searchsorted(CLASSES, labels)])
    gain = targets.std() / ridge.predict(means).std()
    projector.linear.weight.data = torch.tensor(gain * ridge.coef_).contiguous()
    projector.linear.bias.data = torch.tensor(gain * ridge.intercept_) + embeddings.mean(dim=0)


def assemble(folder: Path, training: pd.DataFrame) -> None:
    ears = transformers.WhisperModel.from_pretrained(EARS, dtype=torch.float32).encoder
    brain = transformers.AutoModelForCausalLM.from_pretrained(BRAIN, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BRAIN)
    tokenizer.add_tokens(["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"], special_tokens=True)
    torch.manual_seed(0)
    brain.resize_token_embeddings(len(tokenizer))
    frames, sizes = _WINDOW_SECONDS * _FRAMES_A_SECOND, ears.config.to_dict()
    names = (
        "num_mel_bins",
        "d_model",
        "encoder_layers",
        "encoder_attention_heads",
        "encoder_ffn_dim",
    )
    config = transformers.Qwen2AudioConfig(
        audio_config={name: sizes[name] for name in names} | {"max_source_positions": frames},
        text_config=brain.config.to_dict() | {"tie_word_embeddings": False},
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    model = transformers.Qwen2AudioForConditionalGeneration(config)
    positions = {"embed_positions.weight": ears.embed_positions.weight[:frames]}
    model.model.audio_tower.load_state_dict(ears.state_dict() | positions)
    model.model.language_model.load_state_dict(brain.model.state_dict())
    model.lm_head.load_state_dict(brain.lm_head.state_dict())
    front_end = transformers.WhisperFeatureExtractor(chunk_length=_WINDOW_SECONDS)
    processor = transformers.Qwen2AudioProcessor(front_end, tokenizer)
    align(model.eval(), processor, training)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out.resolve()
    clips = tonebench.load("crema-d").clips
    clips = clips[clips["label"].isin(CLASSES)].filter(["id", "path", "label", "speaker"])
    clips["split"] = np.where(clips["speaker"].astype(int) % 3 == 0, "test", "train")
    chosen = [
        balanced_sample(side, PER_CLASS[name], seed=0).index
        for name, side in clips.groupby("split")
    ]
    clips = clips.loc[np.concatenate(chosen)]
    if not (model := out / "assembly").exists():
        assemble(model, clips[clips["split"] == "train"])
    clips.to_csv(table := out / "crema-d-four.csv", index=False)
    systems = [f"assembly=llm:{model}{TRAINING}", f"probe:{EARS}"]
    parameters = {"corpora": [table], "systems": systems, "prompts": ["direct"], "split": "column"}
    result = tonebench.run("voxemo", parameters, out=out / "run")
    scores = result.scores[result.scores["metric"].isin(["uar", "parse_failure"])]
    print(scores[["system", "metric", "value", "low", "high", "n", "groups"]].round(3).to_string())
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
