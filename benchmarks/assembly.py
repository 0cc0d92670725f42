"""A small speech LLM of Qwen2-Audio's architecture, from whisper-tiny and SmolLM2-135M.

    python -m benchmarks.assembly OUT

It is a stand-in for a real one: only the projector between the two is new, and it is random. The
projector and a LoRA adapter are trained on four classes of CREMA-D through the ordinary `llm:`
path, and held-out speakers are scored before and after.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import torch
import transformers

import tonebench
from tonebench.corpora.sampling import balanced

EARS, BRAIN = "openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct"
CLASSES = ["angry", "happy", "neutral", "sad"]
PER_CLASS = {"train": 80, "test": 30}
TRAINING = "+lora+projector+epochs=3+rate=1e-3+batch=4+tokens=12"

# Padding is masked, so a window that holds the clip gives what Whisper's 30 s would, for less.
_WINDOW_SECONDS, _FRAMES_A_SECOND = 6, 50


def assemble(folder: Path) -> None:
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
    model.save_pretrained(folder)
    front_end = transformers.WhisperFeatureExtractor(chunk_length=_WINDOW_SECONDS)
    transformers.Qwen2AudioProcessor(front_end, tokenizer).save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out.resolve()
    if not (model := out / "assembly").exists():
        assemble(model)
    clips = tonebench.load("crema-d").clips
    clips = clips[clips["label"].isin(CLASSES)].filter(["id", "path", "label", "speaker"])
    clips["split"] = np.where(clips["speaker"].astype(int) % 3 == 0, "test", "train")
    chosen = [
        balanced(side, PER_CLASS[name], seed=0).index for name, side in clips.groupby("split")
    ]
    clips.loc[np.concatenate(chosen)].to_csv(table := out / "crema-d-four.csv", index=False)
    systems = [
        f"untrained=llm:{model}+likelihood",
        f"trained=llm:{model}{TRAINING}",
        f"probe:{EARS}",
    ]
    parameters = {"corpora": [table], "systems": systems, "prompts": ["direct"], "split": "column"}
    result = tonebench.run("voxemo", parameters, out=out / "run")
    scores = result.scores[result.scores["metric"].isin(["uar", "parse_failure"])]
    print(scores[["system", "metric", "value", "low", "high", "n", "groups"]].round(3).to_string())
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
