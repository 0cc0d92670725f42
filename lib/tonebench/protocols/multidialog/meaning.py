"""What a reply says: against the reference's words, and under a language model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation import transcripts
from tonebench.evaluation.exchanges import Exchanges, said
from tonebench.evaluation.measures import measure
from tonebench.keys import OTHER_TURN, REFERENCE
from tonebench.metrics import language, means
from tonebench.metrics.transcripts import fix_punctuation
from tonebench.protocols.multidialog.scoring import (
    OFF,
    attempted,
    not_measured,
    partners,
    scored,
    systems_of,
)
from tonebench.protocols.part import Part, joined
from tonebench.records import comparison_table, score_table

OVERLAP = ("bleu", "bleu_1", "meteor", "f1")
PERPLEXITY = ("log_perplexity", "perplexity")
VARIETY = ("distinct_1", "distinct_2", "reply_distinct_1", "reply_distinct_2")

_Texts = dict[str, pd.Series]  # by side; missing where an anchor has nothing for a turn


def transcribe(turns: Exchanges, asr: str) -> tuple[Exchanges, Part]:
    """Without a transcript, a spoken reply's meaning is not measured. Its text is never used."""
    heard = [turns]

    def step() -> Part:
        if asr == OFF:
            return Part()
        heard[0], facts = transcripts.transcribe(turns, asr)
        return facts

    outcome = attempted(turns, (), "the words of spoken replies", step)
    return heard[0], outcome


def _texts(turns: Exchanges, seed: int) -> _Texts:
    texts = {}
    for name, rows in turns.replies.items():
        own = rows.get("transcript") if "audio" in rows else said(rows)
        if name == REFERENCE and "transcript" in rows:
            own = rows["transcript"][rows["audio_hash"].notna()]
        elif name == REFERENCE:
            own = rows["text"][rows["text"] != ""]
        if own is not None:
            texts[name] = own.dropna().map(fix_punctuation).astype("str")
    other = partners(turns.references.rows.loc[texts[REFERENCE].index], seed)
    texts[OTHER_TURN] = texts[REFERENCE][other].set_axis(other.index).sort_index()
    return {name: own for name, own in texts.items() if len(own)}


def _rows(turns: Exchanges, name: str, metric: str, values: pd.Series, **more: Any) -> pd.DataFrame:
    status = turns.replies[name]["status"] if name in turns.replies else "ok"
    return measure(turns, name, metric, values, status, **more).loc[values.index]


def meaning(turns: Exchanges, language_model: str, *, seed: int = 0) -> Part:
    """An empty reply overlaps nothing and has no perplexity."""
    texts = _texts(turns, seed)
    wordless = [name for name in systems_of(turns) if name not in texts]
    reason = "It has no text, or its speech was not transcribed."
    fluency = partial(_perplexity, turns, texts, language_model)
    return joined(
        [
            not_measured((*OVERLAP, *PERPLEXITY, *VARIETY), reason, wordless),
            _overlap(turns, texts),
            attempted(turns, PERPLEXITY, "perplexity", fluency),
            _variety(turns, texts),
        ]
    )


def _overlap(turns: Exchanges, texts: _Texts) -> Part:
    true = turns.replies[REFERENCE]
    wanted = true["text"].where(true["text"] != "", true.get("transcript", "")).map(fix_punctuation)
    if (wanted := wanted[wanted != ""]).empty:
        return not_measured(OVERLAP, "The references have no words.")
    # The reference is a ceiling only where its speech was transcribed and its text was given.
    is_ceiling = (true["text"] != "") & ("transcript" in true)
    sides = {
        name: own[own.index.isin(wanted.index) & (is_ceiling[own.index] | (name != REFERENCE))]
        for name, own in texts.items()
    }
    sides = {name: own for name, own in sides.items() if len(own)}

    def each(metric: str, score: Any) -> Part:
        tables = []
        for name, own in sides.items():
            pairs = zip(own.map(language.words), wanted[own.index].map(language.words), strict=True)
            values = pd.Series([score(*pair) for pair in pairs], own.index, float)
            tables.append(_rows(turns, name, metric, values, detail=own))
        return scored(turns, tables)

    meteor = attempted(turns, ["meteor"], "METEOR", lambda: each("meteor", language.open_meteor()))
    return joined([_bleu(turns, sides, wanted), meteor, each("f1", language.overlap_f1)])


def _bleu(turns: Exchanges, sides: _Texts, wanted: pd.Series) -> Part:
    groups, scores, gaps = turns.references.rows["group"], [], []
    counts = {
        name: pd.DataFrame(language.bleu_counts(own, wanted[own.index]), own.index)
        for name, own in sides.items()
    }
    pairs = list(combinations((name for name in counts if name != REFERENCE), 2))
    for metric, order in (("bleu", 4), ("bleu_1", 1)):
        bleu = partial(language.bleu, order=order)
        steady = {
            name for name, own in counts.items() if own[order - 1].sum() >= language.MIN_MATCHES
        }
        for name, own in counts.items():
            figure = means.of_sums(bleu, own.to_numpy(), groups[own.index])
            figure |= {} if name in steady else {"low": np.nan, "high": np.nan}
            scores.append(turns.fields(name) | {"metric": metric} | figure)
        for name, other in pairs:
            both = counts[name].index.intersection(counts[other].index)
            if len(both) and steady & {name, other}:
                first, second = (counts[side].loc[both].to_numpy() for side in (name, other))
                test = means.difference_of_sums(bleu, first, second, groups[both], len(pairs))
                key = {"metric": metric, "versus": {"system": other}}
                gaps.append(turns.fields(name) | key | test)
    facts = {"bleu": {"signature": language.bleu_signature()}}
    return Part(score_table(scores), comparison_table(gaps), provenance=facts)


def _perplexity(turns: Exchanges, texts: _Texts, model: str) -> Part:
    if model == OFF:
        return not_measured(PERPLEXITY, "language_model is off.")
    from tonebench.models.perplexity import PerplexityModel

    reader, tables = PerplexityModel(model), []
    # Another turn's reply is a reference too, and would only repeat that figure.
    sides = {name: own for name, own in texts.items() if name != OTHER_TURN}
    if not sides:
        raise InputError("There are no words.")
    spoken = pd.concat(sides)
    spoken = spoken.where(spoken.map(language.words).map(bool), "")
    losses = pd.Series(reader.losses(spoken.tolist()), spoken.index)
    for name in sides:
        for metric, values in zip(PERPLEXITY, (losses[name], np.exp(losses[name])), strict=True):
            rows = _rows(turns, name, metric, values)
            is_empty = rows["value"].isna() & (rows["status"] == "ok")
            tables.append(rows.assign(status=rows["status"].mask(is_empty, "missing")))
    facts = {"language_model": {"model": reader.title} | reader.recipe}
    part = scored(turns, tables)
    # A few replies decide the mean of the exponentials, so its interval would mostly miss.
    part.scores.loc[part.scores["metric"] == "perplexity", ["low", "high"]] = np.nan
    tested = part.comparisons[part.comparisons["metric"] != "perplexity"]
    return replace(part, comparisons=tested, provenance=facts)


def _variety(turns: Exchanges, texts: _Texts) -> Part:
    sides = {name: own.map(language.words) for name, own in texts.items() if name != OTHER_TURN}
    tables = []
    for name, words in sides.items():
        tables.append(_rows(turns, name, "empty_replies", 1.0 - words.map(bool)))
        for n in (1, 2):
            values = pd.Series([language.distinct([own], n) for own in words], words.index)
            tables.append(_rows(turns, name, f"reply_distinct_{n}", values))
    return joined([Part(score_table(_distinct(turns, sides))), scored(turns, tables)])


def _distinct(turns: Exchanges, sides: _Texts) -> Iterator[dict[str, Any]]:
    """Without an interval: the share falls as the sample grows, so it estimates nothing fixed."""
    for name, words in sides.items():
        size = {"n": len(words), "groups": turns.references.rows["group"][words.index].nunique()}
        for n in (1, 2):
            value = language.distinct(words, n)
            yield turns.fields(name) | {"metric": f"distinct_{n}", "value": value} | size
