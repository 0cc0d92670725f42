"""A speech language model with a LoRA adapter: trained in this run, or saved by an earlier one."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.errors import InputError
from tonebench.models import lora
from tonebench.models.language_model import LanguageModel, LocalChat
from tonebench.models.training import Trainer, schedule_of
from tonebench.records import Finding
from tonebench.systems.fits import Fit, Fits
from tonebench.systems.prompted import Asked, Prompted, answer_for
from tonebench.systems.prompts import BUILT_IN
from tonebench.systems.saved import SavedFolder
from tonebench.systems.settings import LORA
from tonebench.systems.system import SavedFiles
from tonebench.systems.validation import require_every_class
from tonebench.wording import count

_RULES = 1  # raise this with any change that alters a fit, since fits are cached


class Adapting(Prompted):
    """It is trained on the direct prompt."""

    learns = True

    def __init__(
        self, name: str, model: LanguageModel, title: str, settings: Mapping[str, Any]
    ) -> None:
        method = (
            f"{title} with LoRA of rank {lora.RANK} and alpha {lora.ALPHA} on its language model's "
            f"attention{' and its projector trained too' * settings['projector']} (loss on the "
            f"answer only, AdamW, rate {settings['rate']:g}, batches of {settings['batch']}, the "
            f"best of up to {count(settings['epochs'], 'epoch')} by validation accuracy)"
        )
        super().__init__(
            name, LocalChat(model, settings["at-once"]), method, settings, "in-distribution"
        )
        self._model, self._adapted = model, lora.LoraAdapter(model, settings["projector"])
        trained_with = {name: settings[name] for name in (*LORA, "projector")}
        recipe = {"model": model.recipe, "prompt": BUILT_IN["direct"].hash, "rules": _RULES}
        self._fits = Fits("adapters", recipe | trained_with, name)

    def check(self, checked: Audit) -> None:
        super().check(checked)
        require_every_class(checked, self.name)

    def _trainer(self, fit: Fit) -> tuple[Trainer, Any]:
        self._adapted.load(None)
        clips = pd.concat([fit.train, fit.validation])
        requests = self.requests(clips, BUILT_IN["direct"].text(fit.classes))
        seconds = clips["duration"].clip(upper=self.chat.longest_seconds)
        described = list(
            zip(clips["id"], seconds, requests, map(answer_for, clips["label"]), strict=True)
        )
        task = lora.AnswerExamples(self._model, described, len(fit.train))
        trainer = Trainer(
            task, schedule_of(self.settings), self._model.hardware, fit.seed, self.name
        )
        return trainer, self._adapted.export

    def fit(self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None) -> Asked:
        fit = self._fits.settle(clips, seed, validation, self._trainer)
        adapter = (fit.key, lambda: self._adapted.load(self._fits.weights(fit, self._trainer)))
        chat = LocalChat(self._model, self.settings["at-once"], adapter)
        return Asked(self, chat, fit.classes, self.prompt, fit.validation.drop(columns="label"))

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """The adapter in peft's format. The model under it is named, and not copied."""
        fit, checkpoint = (
            self._fits.settle(clips, seed, validation, self._trainer),
            self._model.checkpoint,
        )
        files = {
            lora.WEIGHTS: self._fits.weights(fit, self._trainer),
            lora.CONFIG: self._adapted.config(),
        }
        name = checkpoint.name if checkpoint.on_hub else str(checkpoint.folder.resolve())
        described = {"kind": "lora", "classes": fit.classes, "method": self.method}
        base = {
            "model": name,
            "revision": checkpoint.revision,
            "projector": self.settings["projector"],
        }
        return SavedFiles(
            described | {"base": base, "fits": self._fits.provenance()["fits"]}, files
        )

    def provenance(self) -> dict[str, Any]:
        facts = super().provenance() | self._fits.provenance()
        return {name: value for name, value in facts.items() if name != "requests"}


class SavedAdapter(Prompted):
    def __init__(
        self,
        name: str,
        saved: SavedFolder,
        settings: Mapping[str, Any],
        base: str,
        exposure: str | None,
    ) -> None:
        with saved.opening():
            known, checksum = saved.description["base"], saved.description["files"][lora.WEIGHTS]
            where, revision, projector = (
                base or known["model"],
                known["revision"],
                known["projector"],
            )
        try:
            model = LanguageModel(where, hears=True, revision=None if ":" in revision else revision)
        except InputError as error:
            raise InputError(
                f"{error} If the model under {name} has moved, add +base=FOLDER."
            ) from error
        if model.checkpoint.revision != revision:
            raise InputError(
                f"{name} was trained on another revision of {where}. Name that one with +base=."
            )
        adapted = lora.LoraAdapter(model, projector)

        def put_in_place() -> None:
            with saved.opening():
                adapted.load((saved.folder / lora.WEIGHTS).read_bytes())

        chat = LocalChat(model, settings["at-once"], (checksum, put_in_place))
        super().__init__(name, chat, saved.method, settings, exposure)
        self._saved = saved

    def exposure(self, checked: Audit) -> str:
        return self._saved.exposure(checked, self._declared)

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from super().findings(checked, tested)
        yield from self._saved.training.leaks(self.name, checked, tested)

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"trained_on": self._saved.training.corpus}
