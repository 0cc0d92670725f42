"""The paper's figures, and what keeps a run from being comparable with each."""

from collections.abc import Iterator
from typing import Any

from tonebench.corpora import deepdialogue as native
from tonebench.protocols.deepdialogue.training import Trained
from tonebench.systems.finetune import DEFAULT_SETTINGS

ENCODERS = ("facebook/wav2vec2-base", "microsoft/wavlm-base-plus", "facebook/hubert-base-ls960")

_CLASSES, _NORMAL_CLIPS = 8, 768


def published(trained: Trained) -> list[dict[str, Any]]:
    """Accuracies from Koudounas et al. 2025. The first is given there as about 90%."""
    training = list(_training_differs(trained))
    target = list(_target_differs(trained))
    return [
        {"figure": "held_out", "value": 0.90, "differences": training},
        {"figure": "zero_shot", "value": 0.566, "differences": training + target},
        {
            "figure": "probe",
            "value": 0.653,
            "differences": [*target, "the paper's folds are unknown"],
        },
    ]


def _training_differs(trained: Trained) -> Iterator[str]:
    subset, facts = trained.study.subset, trained.best.system.provenance()
    if subset.corpus.name != native.NAME or not subset.folder:
        yield f"the training corpus is {subset.corpus.title}, in place of DeepDialogue"
    elif not subset.is_official or len(trained.study.audit.clips) < len(subset.corpus.clips):
        yield "the turns are not those of the authors' lists"
    settings = facts.get("settings")
    if facts.get("model") not in ENCODERS or not isinstance(settings, dict):
        yield "the system is not one of the paper's three fine-tuned encoders"
    elif settings | {"accumulate": 1} != DEFAULT_SETTINGS:
        yield "the training settings are not the paper's"


def _target_differs(trained: Trained) -> Iterator[str]:
    targets = [aligned.corpora[1] for aligned in trained.study.targets]
    ravdess = next(
        (t for t in targets if t.corpus.entry and t.corpus.entry.name == "ravdess"), None
    )
    if ravdess is None:
        yield "the target is not RAVDESS"
    elif (classes := ravdess.clips["label"].nunique()) < _CLASSES:
        yield f"{classes} of RAVDESS's {_CLASSES} classes are shared"
    elif ravdess.clips["intensity"].eq("normal").sum() != _NORMAL_CLIPS:
        yield "this copy of RAVDESS is not whole"
