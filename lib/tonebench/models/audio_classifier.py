"""Opening a finished emotion model, whichever library saved it. No weights are loaded yet."""

from tonebench.errors import InputError
from tonebench.models.audio_model import AudioModel
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.funasr_models import open_funasr_model
from tonebench.models.speechbrain_model import SpeechBrainModel
from tonebench.models.transformers_models import open_transformers_model


def open_classifier(name: str, remote_code: bool = False) -> AudioModel:
    """Open a model, by its folder or hub id, that gives each class's probability, or ratings."""
    model = _open(name, remote_code)
    if len(model.labels) < 2 and not model.gives_ratings:
        raise InputError(f"{name} has one output, and a classifier needs at least two.")
    return model


def _open(name: str, remote_code: bool) -> AudioModel:
    checkpoint = open_checkpoint(name, any_library=True)
    library = checkpoint.library()
    if library == "speechbrain":
        return SpeechBrainModel(checkpoint)
    if library == "funasr":
        return open_funasr_model(checkpoint)
    return open_transformers_model(checkpoint, remote_code)
