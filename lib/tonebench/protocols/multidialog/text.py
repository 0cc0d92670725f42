"""What a reply says: against the reference's words, and under a language model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.measures import measure_table
from tonebench.evaluation.replies import Replies, text_of
from tonebench.evaluation.replies import transcribe as transcribe_replies
from tonebench.metrics import METRICS, declare, language
from tonebench.metrics.transcripts import fix_punctuation
from tonebench.protocols.multidialog.scoring import (
    OFF,
    OTHER_TURN,
    REFERENCE,
    draw_partners,
    not_measured,
    score_tables,
    systems_of,
    unavailable,
)
from tonebench.records import Record, comparison_table, score_table
from tonebench.wording import listing

# The F1 of words shares its declaration with that of classes.
declare("bleu", "BLEU-4")
declare("bleu_1", "BLEU-1")
declare("meteor", "METEOR")
declare("log_perplexity", "Log perplexity", unit="nats", higher_is_better=False)
declare("perplexity", "Perplexity", unit="perplexity", higher_is_better=False)
declare("empty_replies", "Empty replies", higher_is_better=False)
declare("distinct_1", "D-1")
declare("distinct_2", "D-2")
declare("reply_distinct_1", "D-1 within a reply")
declare("reply_distinct_2", "D-2 within a reply")

PERPLEXITY = ("log_perplexity", "perplexity")
VARIETY = ("distinct_1", "distinct_2", "reply_distinct_1", "reply_distinct_2")

_OVERLAP = ("bleu", "bleu_1", "meteor", "f1")
_Texts: TypeAlias = dict[str, pd.Series]  # by system or anchor; an anchor may lack some turns


def transcribe(turns: Replies, asr: str) -> tuple[Replies, Record]:
    """Transcribe the spoken replies and references. Speech is scored by its transcript alone.

    Args:
        turns: What `check` returns.
        asr: A Whisper model's hub id or folder, or `off`.

    Returns:
        The turns with their transcripts, and a record of the model, or of why it cannot be used.

    Example:
        ```python
        turns, transcription = multidialog.transcribe(turns, parameters["asr"])
        ```
    """
    if asr == OFF:
        return turns, Record()
    try:
        return transcribe_replies(turns, asr)
    except InputError as error:
        return turns, unavailable(turns, (), "the words of spoken replies", error)


def meaning(turns: Replies, language_model: str, *, seed: int = 0) -> Record:
    """Score the replies' overlap with the references' words, their perplexity and their variety.

    An empty reply overlaps nothing and has no perplexity.

    Args:
        turns: What `transcribe` returns.
        language_model: A causal language model's hub id or folder, or `off`.
        seed: The seed that draws another turn's reply for each turn, as a floor.

    Returns:
        BLEU, METEOR, word F1, perplexity, D-1 and D-2, with the gaps between systems.

    Example:
        ```python
        meaning = multidialog.meaning(turns, parameters["language_model"])
        meaning.table("f1", "log_perplexity", intervals=True)
        ```
    """
    texts = _texts(turns, seed)
    wordless = [name for name in systems_of(turns) if name not in texts]
    reason = "It has no text, or its speech was not transcribed."
    record = not_measured((*_OVERLAP, *PERPLEXITY, *VARIETY), reason, wordless)
    record += _overlap(turns, texts)
    texts.pop(OTHER_TURN, None)  # those are references too, and would only repeat their figures
    try:
        record += _perplexity(turns, texts, language_model)
    except InputError as error:
        record += unavailable(turns, PERPLEXITY, "perplexity", error)
    return record + _variety(turns, texts)


def _texts(turns: Replies, seed: int) -> _Texts:
    texts = {}
    for name, rows in turns.replies.items():
        if name != REFERENCE:
            text = rows.get("transcript") if "audio" in rows else text_of(rows)
        elif "transcript" in rows:
            text = rows["transcript"][rows["audio_hash"].notna()]
        else:
            text = rows["text"][rows["text"] != ""]
        if text is not None:
            texts[name] = text.dropna().map(fix_punctuation).astype("str")
    partners = draw_partners(turns.references.rows.loc[texts[REFERENCE].index], seed)
    texts[OTHER_TURN] = texts[REFERENCE][partners].set_axis(partners.index).sort_index()
    return {name: text for name, text in texts.items() if len(text)}


def _measure(turns: Replies, name: str, metric: str, values: pd.Series) -> pd.DataFrame:
    status = turns.replies[name]["status"] if name in turns.replies else "ok"
    return measure_table(turns, name, metric, values, status)


def _overlap(turns: Replies, texts: _Texts) -> Record:
    true = turns.replies[REFERENCE]
    targets = true["text"].where(true["text"] != "", true.get("transcript", ""))
    targets = targets.map(fix_punctuation)
    targets = targets[targets != ""]
    if targets.empty:
        return not_measured(_OVERLAP, "The references have no words.")
    # The reference is a ceiling only where its speech was transcribed and its text was given.
    is_ceiling = (true["text"] != "") & ("transcript" in true)
    candidates = {}
    for name, text in texts.items():
        text = text[text.index.isin(targets.index)]
        if name == REFERENCE:
            text = text[is_ceiling[text.index]]
        if len(text):
            candidates[name] = text

    def score(metric: str, function: Callable[[Sequence[str], Sequence[str]], float]) -> Record:
        tables = []
        for name, text in candidates.items():
            true_words = targets[text.index].map(language.words)
            values = list(map(function, text.map(language.words), true_words))
            table = _measure(turns, name, metric, pd.Series(values, text.index, float))
            tables.append(table.assign(detail=text))
        return score_tables(turns, tables)

    try:
        meteor = score("meteor", language.open_meteor())
    except InputError as error:
        meteor = unavailable(turns, ["meteor"], "METEOR", error)
    return _bleu(turns, candidates, targets) + meteor + score("f1", language.overlap_f1)


def _bleu(turns: Replies, texts: _Texts, targets: pd.Series) -> Record:
    """Score corpus BLEU, and compare each pair of systems of which one has any match."""
    groups = turns.references.rows["group"]
    counts = {}
    for name, text in texts.items():
        counts[name] = pd.DataFrame(language.bleu_counts(text, targets[text.index]), text.index)
    pairs = list(combinations([name for name in counts if name != REFERENCE], 2))
    scores = []
    comparisons = []
    findings = []
    for metric, order in (("bleu", 4), ("bleu_1", 1)):
        matches = {name: rows[order - 1].sum() for name, rows in counts.items()}
        for name, rows in counts.items():
            score = language.score_bleu(rows.to_numpy(), groups[rows.index], order)
            scores.append(turns.key(name, metric) | score)
        if unmatched := [name for name in systems_of(turns) if matches.get(name) == 0]:
            message = (
                f"{METRICS[metric].title} has no interval for {listing(unmatched)}: no "
                f"{order}-gram matches the references, so the score is only its smoothing."
            )
            findings.append(turns.finding("no_interval", message, "info"))
        for name, other in pairs:
            both = counts[name].index.intersection(counts[other].index)
            if len(both) and (matches[name] or matches[other]):
                first = counts[name].loc[both].to_numpy()
                second = counts[other].loc[both].to_numpy()
                test = language.compare_bleu(first, second, groups[both], len(pairs), order)
                comparisons.append(turns.key(name, metric) | {"versus": {"system": other}} | test)
    return Record(
        scores=score_table(scores),
        comparisons=comparison_table(comparisons),
        findings=findings,
        provenance={"bleu": {"signature": language.bleu_signature()}},
    )


def _perplexity(turns: Replies, texts: _Texts, language_model: str) -> Record:
    if language_model == OFF:
        return not_measured(PERPLEXITY, "language_model is off.")
    from tonebench.models.perplexity import PerplexityModel

    model = PerplexityModel(language_model)
    if not texts:
        raise InputError("There are no words.")
    stacked = pd.concat(texts)
    stacked = stacked.where(stacked.map(language.words).map(bool), "")
    losses = pd.Series(model.losses(stacked.tolist()), stacked.index)
    tables = []
    for name in texts:
        table = _measure(turns, name, "log_perplexity", losses[name])
        table.loc[table["value"].isna() & (table["status"] == "ok"), "status"] = "missing"
        tables += [table, table.assign(metric="perplexity", value=np.exp(table["value"]))]
    record = score_tables(turns, tables)
    # A few replies decide the mean of the exponentials, so its interval would mostly miss.
    record.scores.loc[record.scores["metric"] == "perplexity", ["low", "high"]] = np.nan
    return replace(record, provenance={"language_model": {"model": model.title, **model.recipe}})


def _variety(turns: Replies, texts: _Texts) -> Record:
    scores = []
    tables = []
    for name, text in texts.items():
        words = text.map(language.words)
        tables.append(_measure(turns, name, "empty_replies", 1.0 - words.map(bool)))
        size = {"n": len(words), "groups": turns.references.rows["group"][words.index].nunique()}
        for n in (1, 2):
            within = pd.Series([language.distinct([reply], n) for reply in words], words.index)
            tables.append(_measure(turns, name, f"reply_distinct_{n}", within))
            # No interval: the share falls as the sample grows, so it estimates nothing fixed.
            overall = language.distinct(words, n)
            scores.append(turns.key(name, f"distinct_{n}") | {"value": overall} | size)
    return Record(scores=score_table(scores)) + score_tables(turns, tables)
