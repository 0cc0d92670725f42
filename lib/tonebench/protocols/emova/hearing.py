"""What needs no judge: valid replies, matched styles, and errors in listening and in speaking."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.evaluation.exchanges import Exchanges, said
from tonebench.evaluation.measures import measure
from tonebench.labels import label_key
from tonebench.metrics.transcripts import count_errors, is_chinese
from tonebench.models.normaliser import normalise_english
from tonebench.protocols.emova.measuring import scored
from tonebench.protocols.part import Part
from tonebench.records import Finding
from tonebench.wording import count, listing

EMOTIONS, PITCHES = ["angry", "happy", "neutral", "sad"], ["low", "normal", "high"]

_FOLDED = {"surprised": "happy", "fearful": "sad", "disgusted": "angry", "medium": "normal"}


def styles(cells: pd.Series) -> pd.Series:
    """In one spelling, with EMOVA's seven emotions folded into its four."""
    return cells.map(lambda cell: _FOLDED.get(label_key(cell), label_key(cell))).astype("str")


def compare_texts(exchanges: Exchanges) -> Part:
    items, tables, findings = exchanges.references.rows, [], []
    for system, rows in exchanges.replies.items():
        tables.append(
            measure(exchanges, system, "parse_rate", rows["status"].eq("ok") * 1.0, rows["status"])
        )
        for style, known in (("emotion", EMOTIONS), ("pitch", PITCHES)):
            if style in rows and exchanges.references.has(style):
                chosen, true = styles(rows[style]), styles(items[style])
                same = (chosen == true).astype(float).where(true != "")
                status = rows["status"].mask(
                    rows["status"].eq("ok") & ~chosen.isin([*known, *true[true != ""]]), "unparsed"
                )
                tables.append(
                    measure(exchanges, system, f"{style}_matched", same, status, detail=rows[style])
                )
                if len(odd := rows[style][(status != rows["status"]) & (chosen != "")]):
                    message = (
                        f"{system} names an unknown {style} in "
                        f"{count(len(odd), 'reply', 'replies')}: {listing(odd.unique())}."
                    )
                    findings.append(
                        Finding("unknown_class", "warning", exchanges.references.name, message)
                    )
        if "heard" in rows:
            tables += _error_rates(
                exchanges, system, "question", items["question"], rows["heard"], rows["status"]
            )
        if "transcript" in rows and (words := said(rows)) is not None:
            status = rows["status"].mask(
                rows["status"].eq("ok") & rows["audio_hash"].isna(), "missing"
            )
            tables += _error_rates(exchanges, system, "speech", words, rows["transcript"], status)
    return replace(scored(exchanges, tables), findings=findings)


def _error_rates(
    exchanges: Exchanges,
    system: str,
    side: str,
    true: pd.Series,
    heard: pd.Series,
    status: pd.Series,
) -> Iterator[pd.DataFrame]:
    """Weighted by length, so that the mean is all edits over all words."""
    edits, length = np.array(
        [count_errors(*pair, normalise_english) for pair in zip(true, heard, strict=True)]
    ).T
    chinese = true.map(is_chinese).to_numpy(bool)
    for unit, chosen in (("wer", ~chinese & (length > 0)), ("cer", chinese & (length > 0))):
        if chosen.any():
            rate = edits / np.maximum(length, 1)
            yield measure(
                exchanges, system, f"{side}_{unit}", rate, status, weight=length, detail=heard
            )[chosen]
