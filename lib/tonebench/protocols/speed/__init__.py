"""The steps of the comparison of speed, which `notebooks/speed.ipynb` joins."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.sampling import stratified_sample
from tonebench.errors import InputError
from tonebench.protocols.holdout import audit
from tonebench.protocols.part import Part, record_of
from tonebench.protocols.speed import machine
from tonebench.protocols.speed.races import features, scoring, transcription
from tonebench.records import Finding, Record

__all__ = ["audit", "features", "processor", "record", "sampled", "scoring", "transcription"]

_DEMO_CLIPS = 24


def sampled(corpus: Corpus, clips: int | None, seed: int = 0) -> Corpus:
    """By default all of a corpus, and few enough of the demo for stock to take under a minute."""
    if clips is not None and clips < 1:
        raise InputError(f"clips must be 1 or more, not {clips}.")
    limit = clips or (_DEMO_CLIPS if corpus.name == "demo" else len(corpus.clips))
    if limit >= len(corpus.clips):
        return corpus
    message = f"This is a sample of {limit:,} of {len(corpus.clips):,} clips."
    findings = (*corpus.findings, Finding("not_comparable", "warning", corpus.name, message))
    kept = stratified_sample(corpus.clips, limit, seed).reset_index(drop=True)
    return replace(corpus, clips=kept, findings=findings)


def processor() -> Part:
    return Part(provenance={"machine": machine.describe()})


def record(checked: Audit, parts: Iterable[Part], *, parameters: Mapping[str, Any]) -> Record:
    """Gather the steps' results with their provenance. `parameters` are the notebook's."""
    facts = Part(findings=list(checked.findings), provenance=checked.provenance())
    whole = record_of("speed", [facts, *parts], parameters)
    return replace(whole, predictions=pd.DataFrame()) if whole.aggregates_only else whole
