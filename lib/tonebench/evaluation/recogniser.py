"""Any system as the ear that says which emotion a reply sounds like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, grouped_by
from tonebench.corpora.locate import load_corpus
from tonebench.errors import InputError
from tonebench.evaluation.exchanges import clips_of
from tonebench.evaluation.scoring import overall, tabulate
from tonebench.protocols.part import Part, joined
from tonebench.protocols.transfer import within
from tonebench.systems.predictions import Fitted, fit_folds, stacked
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System
from tonebench.wording import listing

_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Recogniser:
    system: System
    speech: Audit | None  # labelled speech of those classes
    classes: list[str]

    def __repr__(self) -> str:
        return self.system.name + (f" on {self.speech.corpus.name}" if self.speech else "")


def recogniser_of(
    system: Any, corpus: Any, wanted: list[str], least: int, seed: int, skip_unreadable: bool
) -> Recogniser:
    """It chooses among the wanted classes that the corpus has, which must be `least` or more."""
    [opened] = open_systems([system])
    if corpus is None and opened.learns:
        raise InputError(
            f"The recognizer {opened.name} has to be trained. Set recognizer_corpus, such as "
            "crema-d."
        )
    if corpus is None:
        return Recogniser(opened, None, wanted)
    whole = load_corpus(corpus)
    if len(classes := [name for name in wanted if name in whole.class_counts]) < least:
        raise InputError(
            f"{whole.name} lacks {listing(name for name in wanted if name not in classes)}, and "
            f"the recognizer needs {f'{least} of ' * (least < len(wanted))}{listing(wanted)}."
        )
    kept = replace(whole, clips=whole.clips[whole.clips["label"].isin(classes)])
    split = f"speakers:{_FOLDS}" if opened.learns else None
    speech = audit_corpus(kept, split, seed, skip_unreadable)
    speech.require_usable()
    opened.check(speech)
    return Recogniser(opened, speech, classes)


def listen(
    recogniser: Recogniser, replies: Mapping[str, pd.DataFrame], corpus: str, seed: int
) -> tuple[dict[str, pd.Series], Part]:
    """The class of each reply that has sound, and what is known of the recogniser itself."""
    system, speech, classes = recogniser.system, recogniser.speech, recogniser.classes
    train, parts, heard = (named := pd.DataFrame({"label": classes})), [], {}
    if speech:
        graded = pd.concat(rows["audio_hash"] for rows in replies.values())
        train = speech.clips[~speech.clips["audio_hash"].isin(graded)]
        if system.learns and set(train["label"]) != set(classes):
            raise InputError(
                f"The replies are the clips of {speech.corpus.name}, so the recognizer cannot be "
                "trained on it."
            )
        parts.append(_own_score(system, speech, classes, seed))
    trained = system.fit(train if system.learns else named, seed)
    for name, rows in replies.items():
        clips, heard[name] = clips_of(rows), pd.Series(dtype="str")
        if len(clips := clips[~clips["silent"].astype(bool)].assign(silent=False)):
            checked = Audit(Corpus(corpus, clips), clips, None, [])
            answers = Fitted(system, trained, "", train, clips).predict(checked)
            heard[name] = within(answers, classes)["prediction"]
            parts.append(Part(findings=list(system.findings(checked, clips))))
    facts = {"name": system.name, "corpus": speech.provenance()["corpus"] if speech else None}
    return heard, joined([*parts, Part(provenance={"recogniser": facts | system.provenance()})])


def _own_score(system: System, speech: Audit, classes: list[str], seed: int) -> Part:
    if speech.split:
        fits = fit_folds(system, speech.clips, speech.split.folds, seed)
    else:
        fits = [Fitted(system, system.fit(speech.clips, seed), "", speech.clips, speech.clips)]
    rows = within(stacked(fit.predict(speech) for fit in fits), classes).assign(
        condition="recogniser"
    )
    scores = tabulate(rows, classes, grouped_by(speech.clips), "in-distribution", [overall])
    findings = [
        f
        for f in speech.findings
        if f.severity == "error" or f.kind in ("lossy_audio", "not_comparable")
    ]
    return Part(
        scores[scores["metric"] == "uar"],
        findings=[*findings, *system.findings(speech, speech.clips)],
    )
