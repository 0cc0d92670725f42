"""What differs between the speech language models of transformers."""

import math
from typing import NamedTuple

from tonebench.errors import InputError
from tonebench.models.checkpoint import Checkpoint


class Family(NamedTuple):
    """How to load and feed the models of one `model_type`."""

    model_class: str  # its name in transformers
    packages: tuple[str, ...] = ()  # what it needs from the `llm` extra
    projector: str = ""  # the module that maps audio into the language model, if known
    max_seconds: float | None = None  # that it hears; by default, its processor's `chunk_length`
    pads_to_window: bool = False  # whether each clip is padded to that length
    can_batch: bool = True  # whether a clip's answer is known to be the same in any batch
    adapter: str | None = None  # the folder of a LoRA adapter without which it does not hear


TEXT = Family("AutoModelForCausalLM")

_PROJECTOR = "multi_modal_projector"
# A whole Omni model would also speak, and ignores the limit on tokens.
_QWEN2_5_OMNI = Family(
    "Qwen2_5OmniThinkerForConditionalGeneration",
    ("torchvision",),
    "audio_tower.proj",
    pads_to_window=True,
)
_QWEN3_OMNI = Family(
    "Qwen3OmniMoeThinkerForConditionalGeneration",
    ("torchvision",),
    "audio_tower.proj2",
    math.inf,
    can_batch=False,
)
_SPEECH_ONLY = {
    "qwen2_audio": Family(
        "Qwen2AudioForConditionalGeneration", projector=_PROJECTOR, pads_to_window=True
    ),
    "audioflamingo3": Family(
        "AudioFlamingo3ForConditionalGeneration", (), _PROJECTOR, 600, pads_to_window=True
    ),
    "qwen2_5_omni": _QWEN2_5_OMNI,
    "qwen2_5_omni_thinker": _QWEN2_5_OMNI,
    "qwen3_omni_moe": _QWEN3_OMNI,
    "qwen3_omni_moe_thinker": _QWEN3_OMNI,
    "voxtral": Family("VoxtralForConditionalGeneration", ("mistral_common",), _PROJECTOR, math.inf),
    "granite_speech": Family(
        "GraniteSpeechForConditionalGeneration", ("peft",), "projector", can_batch=False
    ),
}
_SPEECH_OR_TEXT = {
    "gemma3n": Family(
        "Gemma3nForConditionalGeneration", ("timm",), "embed_audio", 30, can_batch=False
    ),
    "phi4_multimodal": Family(
        "Phi4MultimodalForCausalLM", ("peft", "torchvision"), can_batch=False, adapter="speech-lora"
    ),
}
_AUDIO_SETTINGS = ("audio_config", "audio_token_id", "audio_token_index")


def find_family(checkpoint: Checkpoint, takes_audio: bool) -> Family:
    """Return how to run a model on speech, or else on text. Refuse one that cannot do that."""
    import transformers

    name = checkpoint.name
    config = checkpoint.config()
    kind = str(config.get("model_type"))
    if not takes_audio:
        if kind in _SPEECH_ONLY:
            raise InputError(
                f"{name} is a model of type {kind!r}. This needs a text model. A recogniser that "
                f"hears audio is llm:{name}."
            )
        return TEXT
    if kind == "phi4mm":
        raise InputError(
            f"This revision of {name} runs only with code of its own. Download the one for "
            f"transformers with `hf download {name} --revision refs/pr/70 --local-dir FOLDER`, and "
            "name that folder."
        )

    family = (_SPEECH_ONLY | _SPEECH_OR_TEXT).get(kind)
    if family is None:
        [saved_as, *_] = config.get("architectures") or [""]
        hears = any(config.get(setting) for setting in _AUDIO_SETTINGS)
        if not (hears and hasattr(getattr(transformers, saved_as, None), "generate")):
            raise InputError(
                f"{name} is a model of type {kind!r}, and no language model of transformers that "
                f"takes audio. For a text model, use cascade:{name}."
            )
        family = Family(saved_as, can_batch=False)
    return family._replace(adapter=".") if config.get("has_lora_adapter") else family
