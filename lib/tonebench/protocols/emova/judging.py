"""The judge's scores for each system's answers and styles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tonebench.evaluation.measures import measure_table, paired_gaps
from tonebench.evaluation.replies import Replies, text_of
from tonebench.metrics import declare, means
from tonebench.protocols.emova.judge import Case, Judge, Verdict
from tonebench.protocols.emova.scoring import declare_by_both_rules, score_by_both_rules
from tonebench.records import Record, ScoreRow, score_table
from tonebench.wording import count

declare_by_both_rules("judge_text_in", "Text in", "score")
declare_by_both_rules("judge_speech_in", "Speech in", "score")
declare_by_both_rules("judge_end_to_end", "End to end", "score")
declare_by_both_rules("emotion_judged", "Emotion judged fitting")
declare_by_both_rules("pitch_judged", "Pitch judged fitting")
declare("listening_loss", "Lost to listening", unit="score", higher_is_better=False)
declare("speaking_loss", "Lost to speaking", unit="score", higher_is_better=False)

# The stages at which an answer is graded, each with its column of the replies and its rubric.
ANSWERS = {
    "judge_text_in": ("text_from_text", "answer"),
    "judge_speech_in": ("text", "answer"),
    "judge_end_to_end": ("transcript", "transcript"),
}
LOSSES = {
    "listening_loss": ("judge_text_in", "judge_speech_in"),
    "speaking_loss": ("judge_speech_in", "judge_end_to_end"),
}

_WORST_PER_SYSTEM = 4


class CaseSet(NamedTuple):
    """What the judge is asked about one system: at one stage of `ANSWERS`, or on its `style`."""

    system: str
    stage: str
    status: pd.Series  # of each reply, whether or not it has a case
    cases: dict[int, Case]  # by the item's row


def answer_case(item: pd.Series, candidate: str, rubric: str = "answer") -> Case:
    data = {"question": item["question"], "reference": item["text"], "candidate": candidate}
    return Case(rubric, data)


def gradable_items(exchanges: Replies) -> pd.DataFrame:
    items = exchanges.references.rows
    return items[(items["question"] != "") & (items["text"] != "")]


def case_sets(exchanges: Replies) -> Iterator[CaseSet]:
    items = gradable_items(exchanges)
    for system, rows in exchanges.replies.items():
        for stage, (column, rubric) in ANSWERS.items():
            if column in rows and len(items):
                texts = rows[column][items.index]
                usable = texts[texts != ""]
                cases = {n: answer_case(items.loc[n], text, rubric) for n, text in usable.items()}
                status = _status_if_empty(rows, column)[items.index].mask(texts != "", "ok")
                yield CaseSet(system, stage, status, cases)
        text = text_of(rows)
        if text is not None and ("emotion" in rows or "pitch" in rows):
            # The judge sees what the system heard, and no true style.
            fields = rows.reindex(columns=["heard", "emotion", "pitch"], fill_value="")
            heard = fields.pop("heard")
            question = heard.where(heard != "", exchanges.references.rows["question"])
            data = pd.DataFrame({"question": question, "reply": text, **fields})
            is_usable = (text != "") & (fields["emotion"] + fields["pitch"] != "")
            cases = {n: Case("style", row.to_dict()) for n, row in data[is_usable].iterrows()}
            status = _status_if_empty(rows, "text").mask(is_usable, "ok")
            yield CaseSet(system, "style", status, cases)


def _status_if_empty(rows: pd.DataFrame, column: str) -> pd.Series:
    """Say why a column would be empty. The written question was a call of its own, if live."""
    is_written = column == "text_from_text" and "written_status" in rows
    status = rows["written_status" if is_written else "status"]
    return status.fillna("missing").replace("ok", "missing")


def judge_replies(exchanges: Replies, judges: Sequence[Judge]) -> Record:
    """Have the first judge grade each answer from 0 to 10, and say whether each style fits.

    A missing reply scores 0, and a verdict that cannot be used is left out.

    Args:
        exchanges: What `transcribe` returns.
        judges: What `open_judges` returns.

    Returns:
        The scores with text in, speech in and end to end, the losses between them, and
        `emotion_judged` and `pitch_judged`. Its `measures` hold the judge's reasons.

    Example:
        ```python
        judged = emova.judge_replies(exchanges, judges)
        judged.table("judge_speech_in", "listening_loss", intervals=True)
        ```
    """
    if not judges:
        return Record()
    sets = list(case_sets(exchanges))
    verdicts = judges[0].verdicts([case for case_set in sets for case in case_set.cases.values()])
    remaining = iter(verdicts)
    tables: list[pd.DataFrame] = []
    for case_set in sets:
        by_row = {row: next(remaining) for row in case_set.cases}
        tables += _measure_cases(exchanges, case_set, by_row)
    record = score_by_both_rules(exchanges, tables)
    if tables:
        record += Record(scores=score_table(_losses(exchanges, record.measures)))

    unscored = [verdict for verdict in verdicts if not verdict.marks]
    if not unscored:
        return record
    causes = [verdict.reason for verdict in unscored if verdict.status == "failed"]
    example = f", one with {min(causes)}" if causes else ""
    message = (
        f"{len(unscored):,} of {count(len(verdicts), 'verdict')} are unscored and left out: "
        f"{len(unscored) - len(causes):,} malformed or out of range, and {len(causes):,} "
        f"failed{example}."
    )
    return replace(record, findings=[exchanges.finding("unscored", message)])


def _measure_cases(
    exchanges: Replies, case_set: CaseSet, verdicts: dict[int, Verdict]
) -> Iterator[pd.DataFrame]:
    system, stage, status, _ = case_set
    rows = exchanges.replies[system]
    if stage in ANSWERS:
        column, _ = ANSWERS[stage]
        table = measure_table(exchanges, system, stage, **_marks("score", status, verdicts))
        yield table.assign(question=exchanges.references.rows["question"], reply=rows[column])
        return
    for style in rows.columns.intersection(["emotion", "pitch"]):
        has_style = rows[style] != ""
        relevant = {row: verdict for row, verdict in verdicts.items() if has_style[row]}
        marks = _marks(style, status.mask(~has_style & (status == "ok"), "missing"), relevant)
        yield measure_table(exchanges, system, f"{style}_judged", **marks)


def _marks(mark: str, status: pd.Series, verdicts: dict[int, Verdict]) -> pd.DataFrame:
    """Return each reply's mark, status and reason. A reply that was not judged gets 0."""
    rows = []
    for row, reply_status in status.items():
        verdict = verdicts.get(row, Verdict({mark: 0}, "No usable reply."))
        value = float(verdict.marks.get(mark, np.nan))
        rows.append((value, reply_status if verdict.marks else verdict.status, verdict.reason))
    return pd.DataFrame(rows, status.index, ["values", "status", "detail"])


def _losses(exchanges: Replies, measures: pd.DataFrame) -> Iterator[ScoreRow]:
    for system, rows in measures.groupby("system", sort=False):
        for metric, (before, after) in LOSSES.items():
            both = paired_gaps(rows[rows["metric"] == before], rows[rows["metric"] == after])
            if len(both):
                loss = means.mean(both["gap"], both["group"], (-10, 10))
                yield exchanges.key(system, metric) | loss


def worst_measures(measures: pd.DataFrame) -> pd.DataFrame:
    """Return each system's lowest scores from the judge, at the last stage that it has."""
    if "question" not in measures:
        return measures[:0]
    judged = measures[measures["metric"].isin(list(ANSWERS))]
    judged = judged[judged["metric"] == judged.groupby("system")["metric"].transform("last")]
    imperfect = judged[(judged["status"] == "ok") & (judged["value"] < 10)]
    worst = imperfect.sort_values("value", kind="stable").groupby("system").head(_WORST_PER_SYSTEM)
    return worst.sort_values("system", kind="stable")
