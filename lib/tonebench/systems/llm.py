"""The kind `llm:MODEL`: a speech LLM that runs here, as it is or with a LoRA adapter."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.errors import InputError, require_extra
from tonebench.models.chat import Chat
from tonebench.records import Finding
from tonebench.systems.fits import (
    Fit,
    FitCache,
    TrainingRun,
    require_trained_in_each_fold,
    schedule_options,
)
from tonebench.systems.prompted import (
    AT_ONCE,
    LIKELIHOOD,
    PROMPT,
    TOKENS,
    Prompted,
    refuse_options,
)
from tonebench.systems.prompts import BUILT_IN, DIRECT, label_line
from tonebench.systems.saved import SavedFolder, SavedForm, reporting_damage
from tonebench.systems.specification import EXPOSURE, Kind, Option, Specification, switch
from tonebench.systems.system import Predictor, SavedFiles
from tonebench.wording import count

if TYPE_CHECKING:
    from tonebench.models.language_model import LanguageModel

_RULES = 1  # raise this with any change that alters a fit, since fits are cached

LOCAL_OPTIONS = (TOKENS, AT_ONCE)
_LORA = switch("lora")
_PROJECTOR = switch("projector")  # also train the layer between the audio encoder and the LLM
_SCHEDULE = schedule_options(epochs=3, patience=2, rate=2e-4, decay=0.0, batch=8)
_BASE = Option("base", str, "", in_name=False)  # where the model under a saved adapter is


def open_local_chat(spec: Specification, takes_audio: bool) -> Chat:
    """Return a chat with a specification's model, which is a speech LLM or a text model."""
    from tonebench.models.language_model import LanguageModel, LocalChat

    return LocalChat(LanguageModel(spec.model, takes_audio, use_cluster=True), spec.value(AT_ONCE))


def _build(spec: Specification) -> Prompted:
    if spec.endpoint:
        raise InputError(f"llm: runs a model here. For an endpoint, write api:{spec.title}@URL.")
    if spec.value(_LORA):
        return LoraFineTune(spec)
    refuse_options(spec, [_PROJECTOR, *_SCHEDULE], needs="+lora")
    chat = open_local_chat(spec, takes_audio=True)
    method = f"the speech LLM {spec.title}"
    return Prompted(spec, chat, method, [*LOCAL_OPTIONS, LIKELIHOOD], spec.exposure)


class LoraFineTune(Prompted):
    """A speech LLM for which each fit trains a LoRA adapter, always on the direct prompt."""

    learns = True

    def __init__(self, spec: Specification) -> None:
        if spec.exposure not in (None, "in-distribution"):
            raise InputError(
                f"{spec.name} is trained in this run, so its exposure follows from the split. "
                "Remove +exposure."
            )
        require_extra("llm", "peft")

        from tonebench.models import lora
        from tonebench.models.language_model import LanguageModel, LocalChat
        from tonebench.models.training import read_schedule

        self._model = LanguageModel(spec.model, takes_audio=True)
        self._at_once = spec.value(AT_ONCE)
        self._trains_projector = spec.value(_PROJECTOR)
        self._adapter = lora.LoraAdapter(self._model, self._trains_projector)
        self._schedule = read_schedule(spec.settings(_SCHEDULE))
        recipe = {
            "model": self._model.recipe,
            "prompt": BUILT_IN[DIRECT].hash,
            "rules": _RULES,
            **spec.settings([*_SCHEDULE, _PROJECTOR]),
        }
        self._fits = FitCache("adapters", recipe, spec.name, self._start_training)

        projector = " and its projector trained too" if self._trains_projector else ""
        method = (
            f"{spec.title} with LoRA of rank {lora.RANK} and alpha {lora.ALPHA} on its language "
            f"model's attention{projector} (loss on the answer only, AdamW, rate "
            f"{self._schedule.rate:g}, batches of {self._schedule.batch}, the best of up to "
            f"{count(self._schedule.epochs, 'epoch')} by validation accuracy)"
        )
        options = [*LOCAL_OPTIONS, *_SCHEDULE, LIKELIHOOD, _LORA, _PROJECTOR]
        chat = LocalChat(self._model, self._at_once)
        super().__init__(spec, chat, method, options, exposure="in-distribution")

    def check(self, audit: Audit) -> None:
        super().check(audit)
        require_trained_in_each_fold(audit, self.name)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        from tonebench.models.language_model import LocalChat

        fit = self._fits.get_or_train(clips, seed, validation)

        def load_adapter() -> None:
            self._adapter.load(self._fits.weights(fit))

        chat = LocalChat(self._model, self._at_once, (fit.key, load_adapter))
        return self._predictor(chat, fit.classes, held_out=fit.validation)

    def _start_training(self, fit: Fit) -> TrainingRun:
        from tonebench.models import lora
        from tonebench.models.training import Trainer

        self._adapter.load(None)
        clips = pd.concat([fit.train, fit.validation])
        seconds = clips["duration"].clip(upper=self.chat.max_seconds)
        requests = self.requests(clips, BUILT_IN[DIRECT].text(fit.classes))
        answers = map(label_line, clips["label"])
        examples = list(zip(clips["id"], seconds, requests, answers, strict=True))
        task = lora.AnswerTask(self._model, examples, len(fit.train))
        trainer = Trainer(task, self._schedule, self._model.hardware, fit.seed, self.name)
        return TrainingRun(trainer, self._adapter.export)

    def provenance(self) -> dict[str, object]:
        provenance = super().provenance() | self._fits.provenance()
        del provenance["requests"]  # they are made by each fit's own chat, and not by this one
        return provenance

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """Return the adapter in peft's format. The model under it is named, and not copied."""
        from tonebench.models import lora

        fit = self._fits.get_or_train(clips, seed, validation)
        files = {lora.WEIGHTS: self._fits.weights(fit), lora.CONFIG: self._adapter.config()}
        checkpoint = self._model.checkpoint
        description: dict[str, object] = {
            "kind": "lora",
            "classes": fit.classes,
            "method": self.method,
            "base": {
                "model": checkpoint.name if checkpoint.on_hub else str(checkpoint.folder.resolve()),
                "revision": checkpoint.revision,
                "projector": self._trains_projector,
            },
            "fits": self._fits.histories(),
        }
        return SavedFiles(description, files)


class SavedAdapter(Prompted):
    """A speech LLM with the adapter that an earlier run saved."""

    saved: SavedFolder

    def __init__(self, spec: Specification, saved: SavedFolder) -> None:
        require_extra("llm", "peft")

        from tonebench.models import lora
        from tonebench.models.language_model import LocalChat

        with reporting_damage(saved.folder):
            checksum = saved.description["files"][lora.WEIGHTS]
            base = saved.description["base"]
            location = spec.value(_BASE) or base["model"]
            revision = base["revision"]
            has_projector = base["projector"]
        model = _open_base_model(location, revision, spec.name)
        adapter = lora.LoraAdapter(model, has_projector)

        def load_adapter() -> None:
            with reporting_damage(saved.folder):
                adapter.load((saved.folder / lora.WEIGHTS).read_bytes())

        chat = LocalChat(model, spec.value(AT_ONCE), (checksum, load_adapter))
        super().__init__(spec, chat, saved.method, [*LOCAL_OPTIONS, LIKELIHOOD], spec.exposure)
        self.saved = saved

    def exposure(self, audit: Audit) -> str:
        return self.saved.exposure(audit, self.declared_exposure)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from super().findings(audit, tested)
        yield from self.saved.training.leaks(self.name, audit, tested)

    def provenance(self) -> dict[str, object]:
        return super().provenance() | {"trained_on": self.saved.training.corpus}


def _open_base_model(location: str, revision: str, system: str) -> "LanguageModel":
    """Find the model under a saved adapter, and refuse another revision of it."""
    from tonebench.models.language_model import LanguageModel

    hub_revision = None if ":" in revision else revision  # a folder's is sha256:HASH
    try:
        model = LanguageModel(location, takes_audio=True, revision=hub_revision)
    except InputError as error:
        raise InputError(
            f"{error} If the model under {system} has moved, add +base=FOLDER."
        ) from error
    if model.checkpoint.revision != revision:
        raise InputError(
            f"{system} was trained on another revision of {location}. Name that one with +base=."
        )
    return model


KIND = Kind(
    usage="llm:MODEL",
    description=(
        "a speech LLM: Qwen2-Audio, Audio Flamingo 3, Qwen2.5-Omni or Voxtral; +likelihood scores "
        "each label, and +lora trains an adapter"
    ),
    build=_build,
    options=(PROMPT, EXPOSURE, *LOCAL_OPTIONS, LIKELIHOOD, _LORA, _PROJECTOR, *_SCHEDULE),
    saved_form=SavedForm(
        matches=lambda description: description["kind"] == "lora",
        restore=SavedAdapter,
        options=(PROMPT, EXPOSURE, *LOCAL_OPTIONS, LIKELIHOOD, _BASE),
    ),
)
