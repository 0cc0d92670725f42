"""The steps of a speaker-independent holdout, which `notebooks/holdout.ipynb` joins.

The examples build on each other, in the notebook's order.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast, overload

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus, grouped_by, samples_of, slices_of
from tonebench.corpora.scales import Scales
from tonebench.corpora.schemes import OWN, LabelScheme, SchemeSource
from tonebench.corpora.splits import DEFAULT
from tonebench.corpora.targets import Targets
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.fitting import declare_scales
from tonebench.evaluation.mistakes import largest_errors
from tonebench.evaluation.predictions import confidence_of, rated_targets
from tonebench.evaluation.recording import (
    record_predictions,
    record_run,
    record_systems,
    without_unused,
)
from tonebench.evaluation.scoring import score_predictions
from tonebench.evaluation.sources import Corpora
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.protocols.holdout import arguments
from tonebench.protocols.holdout.many_corpora import (
    AuditedCorpora,
    audit_many,
    join_records,
    predict_many,
)
from tonebench.protocols.holdout.one_corpus import audit_one, predict_one, scheme_findings
from tonebench.records import Finding, Record, combine
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System

__all__ = ["audit", "compare", "load", "open_systems", "predict", "record", "score"]

_MISTAKES_PER_SYSTEM = 4
_MISTAKE_SECONDS = 15

_Split: TypeAlias = str | os.PathLike[str]
_Checked: TypeAlias = Audit | AuditedCorpora


def load(
    corpus: Corpora,
    scheme: SchemeSource = "own",
    *,
    split: _Split = DEFAULT,
    download: bool = False,
    systems: Sequence[System] = (),
    target: Targets = None,
    corpus_scale: Scales = None,
) -> Corpus | list[Corpus]:
    """Read the table of one corpus or of several, in the classes of a scheme.

    Args:
        corpus: A name, a folder, a table's file or a DataFrame; or a list, or a mapping from names.
        scheme: Which classes to merge or drop: a built-in scheme's name, a file or a mapping.
        split: As for `audit`. With `corpora` or `pooled:K`, only the classes that all corpora have
            are kept, unless the scheme lists the classes.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.
        systems: What `open_systems` returns. If each has a table of features, no audio is needed.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        corpus_scale: The scale of those ratings, such as `1..7`, or NAME=1..7 for one corpus.

    Returns:
        The corpus, or a list if there are several. No audio is decoded yet.

    Example:
        >>> load("demo", {"classes": ["angry", "sad"]})
        demo: 120 clips, 10 speakers, 2 classes
    """
    needs = arguments.needs_of(systems)._replace(folds=False)  # `audit` judges those
    corpora = arguments.read_for_holdout(
        corpus, scheme, split, download, needs, target, corpus_scale
    )
    return corpora if len(corpora) > 1 else corpora[0]


@overload
def audit(
    corpus: Corpus,
    split: _Split,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
    systems: Sequence[System] = (),
) -> Audit: ...
@overload
def audit(
    corpus: Sequence[Corpus],
    split: _Split,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
    systems: Sequence[System] = (),
) -> _Checked: ...
def audit(
    corpus: Corpus | Sequence[Corpus],
    split: _Split,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
    systems: Sequence[System] = (),
) -> _Checked:
    """Decode every clip and make the folds, and refuse what cannot be evaluated.

    Args:
        corpus: What `load` returns. Several are each audited, and checked against each other.
        split: `speakers:K`, `speakers:all`, `random:K`, `column`, `emobox`, or an EmoBox folder,
            for each corpus on its own. `corpora` leaves one corpus out at a time, and `pooled:K`
            trains on all of them in K speaker folds.
        seed: The seed of the folds.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.
        systems: What `open_systems` returns. If none of them is trained here, a corpus with too
            few speakers for folds is tested whole.

    Returns:
        The readable clips with their folds, and the findings about them.

    Example:
        ```python
        audit = holdout.audit(holdout.load("demo"), "speakers:5")
        ```
    """
    corpora = [corpus] if isinstance(corpus, Corpus) else list(corpus)
    design = arguments.parse_design(split, seed, len(corpora))
    needs = arguments.needs_of(systems)
    arguments.check_tables(corpora, design, needs)
    if len(corpora) == 1:
        return audit_one(corpora[0], design.split, seed, skip_unreadable, needs)
    return audit_many(corpora, design, seed, skip_unreadable, needs)


def predict(
    systems: Sequence[System],
    checked: _Checked,
    *,
    seed: int = 0,
    scheme: SchemeSource = "own",
    scale: Scales = None,
) -> pd.DataFrame:
    """Train each system in each fold, and predict that fold's test clips.

    Args:
        systems: What `open_systems` returns.
        checked: What `audit` returns.
        seed: The seed of every fit.
        scheme: The one that `load` was given. It merges the answers of finished models too.
        scale: That of a finished system's answers, such as `0..1`, or NAME=0..1 for one system.

    Returns:
        A row for each system and test clip, with its `label`, `prediction` and `p_<class>`.
        For ratings, it has `true_<target>` and `<target>`.

    Example:
        ```python
        systems = holdout.open_systems(["acoustic", "probe:openai/whisper-tiny"])
        predictions = holdout.predict(systems, audit)
        ```
    """
    label_scheme = arguments.read_scheme(scheme)
    audits = [checked] if isinstance(checked, Audit) else checked.audits
    declare_scales(systems, scale, [audited.corpus for audited in audits])
    if isinstance(checked, Audit):
        return predict_one(systems, checked, seed, label_scheme)
    return predict_many(systems, checked, seed, label_scheme)


def score(predictions: pd.DataFrame, checked: _Checked) -> pd.DataFrame:
    """Compute every metric: overall, per class, and by sex, language and source where known.

    Args:
        predictions: What `predict` returns.
        checked: What `audit` returns.

    Returns:
        A row for each score, with its `value` and the ends of its 95% interval, `low` and `high`.

    Example:
        ```python
        scores = holdout.score(predictions, audit)
        scores.query("metric == 'uar' and slice == 'all'")
        ```
    """
    tables = [
        score_predictions(rows, grouped_by(audited.clips), slices=slices_of(audited.clips))
        for audited, rows in _by_corpus(checked, predictions)
    ]
    return pd.concat(tables, ignore_index=True)


def _by_corpus(checked: _Checked, predictions: pd.DataFrame) -> list[tuple[Audit, pd.DataFrame]]:
    if isinstance(checked, Audit):
        return [(checked, predictions)]
    return [(a, predictions[predictions["corpus"] == a.corpus.name]) for a in checked.audits]


def compare(predictions: pd.DataFrame) -> pd.DataFrame:
    """Test the paired differences between all systems on each corpus, corrected for their number.

    Args:
        predictions: What `predict` returns.

    Returns:
        A row for each pair and headline metric, with its `difference`, interval and `p`.

    Example:
        ```python
        comparisons = holdout.compare(predictions)
        ```
    """
    tables = [compare_predictions(rows) for _, rows in predictions.groupby("corpus", sort=False)]
    return pd.concat(tables, ignore_index=True)


def record(
    checked: _Checked,
    systems: Sequence[System],
    predictions: pd.DataFrame,
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the run with its findings and provenance.

    Args:
        checked: What `audit` returns.
        systems: What `open_systems` returns.
        predictions: What `predict` returns.
        scores: What `score` returns.
        comparisons: What `compare` returns.
        parameters: The notebook's. `listen` and `aggregates_only` decide what the report holds,
            and `scheme` is described in it.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = holdout.record(audit, systems, predictions, scores, comparisons, parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    scheme = arguments.read_scheme(cast(SchemeSource, parameters.get("scheme", OWN.name)))
    listen = bool(parameters.get("listen")) and not parameters.get("aggregates_only")
    corpora = [
        _record_corpus(audited, systems, rows, scheme, listen)
        for audited, rows in _by_corpus(checked, predictions)
    ]
    steps = [
        corpora[0] if isinstance(checked, Audit) else join_records(checked, corpora),
        Record(scores=scores, comparisons=comparisons),
        record_systems(systems),
    ]
    # The caller's own tables are kept as they are, with any column that was added to them.
    run = record_run("holdout", steps, _in_use(parameters, scheme))
    return replace(run, scores=scores, comparisons=comparisons, predictions=predictions)


def _record_corpus(
    checked: Audit,
    systems: Sequence[System],
    predictions: pd.DataFrame,
    scheme: LabelScheme,
    listen: bool,
) -> Record:
    steps = [record_predictions(checked, systems, predictions)]
    if scheme is not OWN:
        findings = list(scheme_findings(systems, checked.corpus.name, scheme))
        steps.append(Record(findings=findings, provenance={"scheme": scheme.provenance()}))
    if listen:
        steps.append(_audible_mistakes(predictions, checked))
    return combine(steps)


def _in_use(parameters: Mapping[str, object], scheme: LabelScheme) -> dict[str, object]:
    """Leave out whichever of `corpus` and `corpora` was not read, and the default scheme."""
    unused = ["corpus" if parameters.get("corpora") else "corpora"]
    if scheme is OWN:
        unused.append("scheme")
    parameters = without_unused(parameters, "target", "scale", "corpus_scale")
    return {name: value for name, value in parameters.items() if name not in unused}


def _audible_mistakes(predictions: pd.DataFrame, checked: Audit) -> Record:
    """Encode each system's most confident mistakes for the page, if the licence allows."""
    entry = checked.corpus.entry
    if entry is not None and not entry.audio_may_be_shared:
        message = f"The licence of {entry.title} does not allow its audio in a report."
        return Record(findings=[Finding("audio_withheld", "info", entry.name, message)])

    if rated_targets(predictions):
        mistakes = largest_errors(predictions).dropna(subset="error")
    else:
        rows = predictions.assign(confidence=confidence_of(predictions)).dropna(subset="prediction")
        mistakes = rows[rows["label"] != rows["prediction"]]
        mistakes = mistakes.sort_values("confidence", ascending=False)
    clips = checked.clips.set_index("id")
    audio = {}
    for mistake in mistakes.groupby("system").head(_MISTAKES_PER_SYSTEM).itertuples():
        samples = samples_of(clips.loc[mistake.id])
        audio[mistake.system, mistake.id] = to_mp3(samples[: _MISTAKE_SECONDS * SAMPLE_RATE])
    return Record(audio=audio)
