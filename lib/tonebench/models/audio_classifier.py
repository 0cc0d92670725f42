"""Opening a finished emotion model, whichever library saved it. No weights are loaded yet."""

from tonebench.errors import InputError
from tonebench.models.audio_model import AudioModel
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.funasr_models import open_funasr_model
from tonebench.models.speechbrain_model import SpeechBrainModel
from tonebench.models.transformers_models import open_transformers_model
from tonebench.wording import listing


def open_classifier(name: str, remote_code: bool = False) -> AudioModel:
    """Open a model, by its folder or hub id, that gives a probability for each class."""
    model = _open(name, remote_code)
    if model.gives_ratings:
        raise InputError(
            f"{name} predicts ratings ({listing(model.labels)}), and not classes, so it cannot be "
            "used as a classifier."
        )
    if len(model.labels) < 2:
        raise InputError(f"{name} has one output, and a classifier needs at least two.")
    return model


def open_rating_model(name: str, remote_code: bool = False) -> AudioModel:
    """Open a model that gives ratings, such as audEERING's of arousal, dominance and valence."""
    model = _open(name, remote_code)
    if not model.gives_ratings:
        raise InputError(f"{name} predicts classes ({listing(model.labels)}), and not ratings.")
    return model


def _open(name: str, remote_code: bool) -> AudioModel:
    checkpoint = open_checkpoint(name, any_library=True)
    library = checkpoint.library()
    if library == "speechbrain":
        return SpeechBrainModel(checkpoint)
    if library == "funasr":
        return open_funasr_model(checkpoint)
    return open_transformers_model(checkpoint, remote_code)
