"""The kind `classifier:MODEL`: a finished audio classifier, whose labels are matched by name."""

import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.models.features import Features
from tonebench.systems.pretrained import LEGEND_ADVICE, LEGEND_OPTION, Output, Pretrained
from tonebench.systems.specification import EXPOSURE, Kind, Specification, switch
from tonebench.wording import listing

_REMOTE_CODE = switch("remote-code", in_name=False)


class Classifier(Pretrained):
    """A Hugging Face audio-classification checkpoint, with its own head."""

    def __init__(self, spec: Specification) -> None:
        from tonebench.models.audio_classifier import AudioClassifier

        model = AudioClassifier(spec.model, remote_code=spec.value(_REMOTE_CODE))
        super().__init__(spec)
        self._title = spec.title
        self._labels = model.labels
        self._scores = Features(model, self.name)
        self._check_legend()
        self.classes = self.apply_legend(self._labels)
        if numbered := [name for name in self.classes if class_number(name)]:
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

    def provenance(self) -> dict[str, object]:
        return {
            "method": f"the audio classifier {self._title} with its own head",
            "labels": self._labels,
            **self._scores.provenance(),
            **super().provenance(),
        }


KIND = Kind(
    usage="classifier:MODEL",
    description=(
        "a Hugging Face audio-classification checkpoint, as it is; +legend=angry,sad names "
        "numbered classes, and +remote-code lets it run code of its own"
    ),
    build=Classifier,
    model="checkpoint",
    options=(LEGEND_OPTION, _REMOTE_CODE, EXPOSURE),
)
