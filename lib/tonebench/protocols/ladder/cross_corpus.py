"""Rungs 2 and 3: the user's own deployment audio, and other corpora."""

from dataclasses import replace

from tonebench.corpora import alignment
from tonebench.corpora.alignment import AlignedCorpora
from tonebench.corpora.audit import Audit
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.scales import Scales, declare_corpus_scales
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.sources import Corpora, load_corpora
from tonebench.evaluation.training_spread import SPREAD
from tonebench.evaluation.transfer import evaluate_transfer
from tonebench.protocols.ladder.pairs import evaluate_pairs, pair_items
from tonebench.records import Record
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import BOLD_NOTE
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Columns, Panel
from tonebench.report.transfer import TransferMatrix

# The slices that mark the main corpus's scores on the classes of rung 2 and of rung 3.
DOMAIN_CLASSES = "classes:domain"
SHARED_CLASSES = "classes:shared"


def align(
    checked: Audit,
    domain: Corpora | None,
    transfer: Corpora | None,
    *,
    seed: int = 0,
    download: bool = False,
    skip_unreadable: bool = False,
    pairs: bool = False,
    scale: Scales = None,
) -> tuple[AlignedCorpora | None, AlignedCorpora | None]:
    """Audit the corpora of rungs 2 and 3, on the classes that they share with the main corpus.

    Args:
        checked: What `audit` returns.
        domain: One corpus of audio from where the system will be used, or None.
        transfer: Up to ten other corpora, or None. `NAME=CORPUS` names one.
        seed: The seed of their folds.
        download: Whether to fetch an open corpus that this machine lacks.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.
        pairs: Whether rung 3 also tests each pair of corpora on all the classes that it shares.
        scale: That of their ratings, such as `1..5` or NAME=1..5. They are mapped onto the main
            corpus's.

    Returns:
        The corpora for the step `domain`, and those for `transfer`. Either may be None.

    Example:
        ```python
        deployment, others = ladder.align(audit, None, transfer)
        ```
    """
    taken = {corpus_key(checked.corpus.name)}
    options = LoadOptions(download=download, targets=tuple(checked.corpus.targets))
    domain_corpora = load_corpora(domain, "domain", taken, options, limit=1)
    other_corpora = load_corpora(transfer, "transfer", taken, options)
    if loaded := [*domain_corpora, *other_corpora]:
        loaded = declare_corpus_scales(loaded, scale)
        other_corpora = loaded[len(domain_corpora) :]
        domain_corpora = loaded[: len(domain_corpora)]
    deployment = None
    if domain_corpora:
        deployment = alignment.align(checked, domain_corpora, seed, skip_unreadable)
    others = None
    if other_corpora:
        others = alignment.align(checked, other_corpora, seed, skip_unreadable, pairs)

    # Refuse a corpus that leaves nothing to train on, before any model is loaded.
    for aligned in filter(None, (deployment, others)):
        for target in aligned.corpora[1:]:
            alignment.training_clips(aligned.corpora[0], target)
    return deployment, others


def domain(base: Evaluation, deployment: AlignedCorpora | None) -> Record:
    """Train on the corpus and test on the domain, beside training on the domain itself.

    Args:
        base: What `fit` returns.
        deployment: The first thing that `align` returns.

    Returns:
        The scores by `trained_on` and `corpus`, and each drop. Without a domain it is empty.

    Example:
        ```python
        in_domain = ladder.domain(base, deployment)
        ```
    """
    if deployment is None:
        return Record()
    record = evaluate_transfer(
        base.systems,
        deployment,
        base.seed,
        both_ways=False,
        home_slice=DOMAIN_CLASSES,
        with_spread=True,
    )
    return replace(record, provenance={"domain": deployment.provenance()})


def transfer(base: Evaluation, others: AlignedCorpora | None) -> Record:
    """Train on each corpus, and test on each.

    Args:
        base: What `fit` returns.
        others: The second thing that `align` returns.

    Returns:
        The scores by `trained_on` and `corpus`, and each drop. Without other corpora it is empty.

    Example:
        ```python
        ladder.transfer(base, others).table("uar", intervals=True)
        ```
    """
    if others is None:
        return Record()
    record = evaluate_transfer(
        base.systems, others, base.seed, both_ways=True, home_slice=SHARED_CLASSES, with_spread=True
    )
    record += evaluate_pairs(base, others)
    return replace(record, provenance={"transfer": others.provenance()})


def domain_panel(scores: ScoreLookup, results: CorpusResults) -> Panel:
    """Show each system on the user's own audio."""
    panel = Panel("does it work where it will be used?", name="2. Your audio")
    aligned = scores.provenance.get("domain")
    if not aligned:
        return panel._replace(answer="Not measured. Supply domain: labelled audio from real use.")
    matrices = [
        TransferMatrix(scores, aligned, s, learns=results.learns(s), home_slice=DOMAIN_CLASSES)
        for s in results.systems
    ]
    tables = [matrix.table() for matrix in matrices]
    return panel._replace(
        answer=matrices[0].answer(), items=[_note(aligned["classes"], scores), *tables]
    )


def transfer_panel(scores: ScoreLookup, results: CorpusResults) -> Panel:
    """Show each system on each pair of corpora."""
    panel = Panel("does it carry over to other recordings?", name="3. Other corpora")
    aligned = scores.provenance.get("transfer")
    if not aligned:
        return panel._replace(answer="Not measured. Supply transfer: one or more other corpora.")
    matrices = []
    for system in results.systems:
        learns = results.learns(system)
        home = "all" if learns else SHARED_CLASSES
        matrices.append(TransferMatrix(scores, aligned, system, learns=learns, home_slice=home))
    plots = Columns([matrix.plot() for matrix in matrices])
    tables = [matrix.table() for matrix in matrices]
    note = _note(aligned["classes"], scores)
    by_pair = pair_items(scores.record, aligned, results)
    return panel._replace(answer=matrices[0].answer(), items=[note, plots, *tables, *by_pair])


def _note(classes: list[str], scores: ScoreLookup) -> str:
    spread = "It does not cover other training speakers, who can move a score by several points."
    if scores.rows(SPREAD):
        spread = (
            "“Other training speakers” is the 95% margin that another sample of those adds, above "
            "the range of the fold models' scores."
        )
    task = f"a choice among {', '.join(classes)}" if classes else "on the main corpus's scale"
    return (
        f"All scores here are {task}. On the corpus that it was "
        "trained on, a system is tested on held-out speakers. Corpora differ in difficulty, so "
        "the gap to a system trained on the test corpus, on the same clips, is the purer measure "
        f"of transfer. An interval covers new test speakers. {spread} {BOLD_NOTE}"
    )
