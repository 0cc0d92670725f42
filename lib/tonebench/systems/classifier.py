"""The kind `classifier:MODEL`: a finished model, whose outputs are matched by name."""

from collections.abc import Iterator

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.models.features import Features
from tonebench.records import Finding
from tonebench.systems.pretrained import LEGEND_ADVICE, LEGEND_OPTION, Output, Pretrained
from tonebench.systems.specification import EXPOSURE, Kind, Specification, switch
from tonebench.systems.training_corpora import TrainingCorpora
from tonebench.wording import listing

_REMOTE_CODE = switch("remote-code", in_name=False)


class Classifier(Pretrained):
    """A checkpoint of transformers, SpeechBrain or FunASR, with its own head."""

    def __init__(self, spec: Specification) -> None:
        from tonebench.models.audio_classifier import open_classifier

        model = open_classifier(spec.model, remote_code=spec.value(_REMOTE_CODE))
        super().__init__(spec)
        self._title = spec.title
        self._model = model
        self._labels = model.labels
        self._training = TrainingCorpora(model.checkpoint)
        self._scores = Features(model, self.name)
        self._check_legend()
        names = self.apply_legend(self._labels)
        if model.gives_ratings:
            self.targets = names
        else:
            self.classes = names
        numbered = [name for name in names if class_number(name)]
        if numbered and len(names) > 1:
            raise InputError(
                f"{self.name} calls its classes {listing(numbered, 4)}, and nothing says which "
                f"class each is. {LEGEND_ADVICE}"
            )

    def _check_legend(self) -> None:
        """Refuse a legend that was written for another model."""
        if self.legend and not self.legend.covers(self._labels):
            raise InputError(
                f"{self.name} names its classes {listing(self._labels, 12)}, and the legend "
                f"({self.legend}) explains none of them."
            )
        codes = self.legend.names
        if all(map(class_number, codes)) and len(codes) > len(self._labels):
            raise InputError(f"{self.name} has {len(self._labels)} classes, and its legend more.")

    def outputs(self, clips: pd.DataFrame) -> list[Output]:
        rows = self._scores.matrix(clips).tolist()
        return [dict(zip(self._labels, row, strict=True)) for row in rows]

    def exposure(self, audit: Audit) -> str:
        return self._training.exposure(audit.corpus, self.declared_exposure)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from self._training.findings(self.name, audit.corpus)
        if head := self._model.assumed_head():
            message = (
                f"{self.name} has the weights of a head of its own, and no code for it. It was run "
                f"as {head}, like others of its layout. If its authors' head differs, so do its "
                "scores."
            )
            yield Finding("head_assumed", "warning", audit.corpus.name, message)
        yield from super().findings(audit, tested)

    def provenance(self) -> dict[str, object]:
        kind = "model of ratings" if self.targets else "audio classifier"
        return {
            "method": f"the {kind} {self._title} with its own head",
            "labels": self._labels,
            "training_corpora": self._training.names(),
            **self._scores.provenance(),
            **super().provenance(),
        }


KIND = Kind(
    usage="classifier:MODEL",
    description=(
        "an emotion checkpoint of transformers, SpeechBrain or FunASR, as it is; +legend=angry,sad "
        "names numbered classes, and +remote-code lets it run code of its own"
    ),
    build=Classifier,
    model="checkpoint",
    options=(LEGEND_OPTION, _REMOTE_CODE, EXPOSURE),
)
