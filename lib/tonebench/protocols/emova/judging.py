"""The judge's scores for each system's answers and styles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.evaluation.exchanges import Exchanges, said
from tonebench.evaluation.measures import measure
from tonebench.protocols.emova.judge import Case, Judge, Verdict
from tonebench.protocols.emova.measuring import scored
from tonebench.protocols.part import Part
from tonebench.records import Finding
from tonebench.wording import count

# Each metric's column of replies, and its rubric.
ANSWERS = {
    "judge_text_in": ("text_from_text", "answer"),
    "judge_speech_in": ("text", "answer"),
    "judge_end_to_end": ("transcript", "transcript"),
}

Plan = tuple[
    str, str, pd.Series, dict[int, Case]
]  # system, metric, each reply's status, and cases by row


def answer_case(item: pd.Series, candidate: str, rubric: str = "answer") -> Case:
    return Case(
        rubric, {"question": item["question"], "reference": item["text"], "candidate": candidate}
    )


def gradable(exchanges: Exchanges) -> pd.DataFrame:
    items = exchanges.references.rows
    return items[(items["question"] != "") & (items["text"] != "")]


def plans(exchanges: Exchanges) -> Iterator[Plan]:
    items = gradable(exchanges)
    for system, rows in exchanges.replies.items():
        for metric, (column, rubric) in ANSWERS.items():
            if column in rows and len(items):
                texts = rows[column][items.index]
                status = (
                    rows["status"].replace("ok", "missing")[items.index].mask(texts != "", "ok")
                )
                yield (
                    system,
                    metric,
                    status,
                    {
                        n: answer_case(items.loc[n], texts[n], rubric)
                        for n in texts.index[texts != ""]
                    },
                )
        if (words := said(rows)) is not None and {"emotion", "pitch"} & set(rows.columns):
            yield _style_plan(exchanges, system, rows, words)


def _style_plan(exchanges: Exchanges, system: str, rows: pd.DataFrame, words: pd.Series) -> Plan:
    """The judge sees what the system heard, and no true style."""
    given = rows.reindex(columns=["heard", "emotion", "pitch"], fill_value="")
    heard = given["heard"].where(given["heard"] != "", exchanges.references.rows["question"])
    data = given[["emotion", "pitch"]].assign(question=heard, reply=words)
    usable = (words != "") & (given["emotion"] + given["pitch"] != "")
    cases = {
        n: Case("style", data.loc[n, ["question", "reply", "emotion", "pitch"]].to_dict())
        for n in rows.index[usable]
    }
    return system, "style", rows["status"].replace("ok", "missing").mask(usable, "ok"), cases


def judge_replies(exchanges: Exchanges, judges: Sequence[Judge]) -> Part:
    """By the first judge. A missing reply scores 0, and an unusable verdict is unscored."""
    if not judges:
        return Part()
    planned, tables, findings = list(plans(exchanges)), [], []
    in_order = iter(
        every := judges[0].verdicts([case for *_, cases in planned for case in cases.values()])
    )
    for system, metric, status, cases in planned:
        verdicts, rows = {row: next(in_order) for row in cases}, exchanges.replies[system]
        if metric != "style":
            table = _measured(exchanges, system, metric, "score", status, verdicts)
            tables.append(
                table.assign(
                    question=exchanges.references.rows["question"], reply=rows[ANSWERS[metric][0]]
                )
            )
            continue
        for style in rows.columns.intersection(["emotion", "pitch"]):
            named = rows[style] != ""
            own = {row: verdict for row, verdict in verdicts.items() if named[row]}
            tables.append(
                _measured(
                    exchanges,
                    system,
                    f"{style}_judged",
                    style,
                    status.mask(~named & status.eq("ok"), "missing"),
                    own,
                )
            )
    if unscored := [verdict for verdict in every if not verdict.marks]:
        failed = sum(verdict.status == "failed" for verdict in unscored)
        message = (
            f"{len(unscored):,} of {count(len(every), 'verdict')} are unscored and left out: "
            f"{len(unscored) - failed:,} malformed or out of range, and {failed:,} failed."
        )
        findings.append(Finding("unscored", "warning", exchanges.references.name, message))
    return replace(scored(exchanges, tables), findings=findings)


def _measured(
    exchanges: Exchanges,
    system: str,
    metric: str,
    mark: str,
    status: pd.Series,
    verdicts: dict[int, Verdict],
) -> pd.DataFrame:
    found = [verdicts.get(row, Verdict({mark: 0}, "No usable reply.")) for row in status.index]
    table = measure(exchanges, system, metric, np.nan, status).loc[status.index]
    return table.assign(
        value=[float(verdict.marks.get(mark, np.nan)) for verdict in found],
        status=status.where([bool(v.marks) for v in found], [v.status for v in found]),
        detail=[verdict.reason for verdict in found],
    )
