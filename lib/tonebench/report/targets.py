"""The report of a run on ratings: one is made for each target, and they are joined."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.selection import known_names
from tonebench.records import Record
from tonebench.report.panels import Heading, Item, Panel, Report, ReportTable, Summary
from tonebench.wording import listing


def for_target(record: Record, target: str) -> Record:
    """Keep one target's scores and tables, as if they were the overall ones of a run."""

    def own_rows(table: pd.DataFrame) -> pd.DataFrame:
        rows = table[table["class"].eq(target) | table["class"].isna()]
        return rows.assign(**{"class": None})

    tables = dict(record.tables)
    for name, table in tables.items():
        if "class" in table and name != "classes":  # which describes the data of all targets
            tables[name] = own_rows(table)
    return replace(
        record,
        scores=own_rows(record.scores),
        comparisons=own_rows(record.comparisons),
        tables=tables,
        provenance=record.provenance | {"rating": target},
    )


def one_target(record: Record, target: str | None) -> Record:
    """`for_target` with the target that a user names, or the only one. Classes have none."""
    targets = record.targets
    if target is not None:
        return for_target(record, known_names("target", target, targets)[0])
    if len(targets) > 1:
        raise InputError(
            f"This result has more than one target: {listing(targets)}. Name one, as in "
            f"target={targets[0]!r}."
        )
    return for_target(record, targets[0]) if targets else record


def report_on_targets(record: Record, build_report: Callable[[Record], Report]) -> Report:
    """Make one report, in each part of which the targets follow one another."""
    scored = [name for name in record.targets if record.scores["class"].eq(name).any()]
    reports = {target: build_report(for_target(record, target)) for target in scored}
    first = next(iter(reports.values()))
    summaries = zip(*(report.summaries for report in reports.values()), strict=True)
    paper_tables = [
        table._replace(caption=f"{_title(target)}. {table.caption}")
        for target, report in reports.items()
        for table in report.paper_tables
    ]
    return first._replace(
        summaries=[_join_summaries(dict(zip(reports, own, strict=True))) for own in summaries],
        panels=list(_join_panels(reports)),
        methods=_join_texts({name: report.methods for name, report in reports.items()}, "\n\n"),
        paper_tables=paper_tables,
    )


def _title(target: str) -> str:
    return target[0].upper() + target[1:]


def _join_texts(texts: Mapping[str, str], separator: str = " ") -> str:
    """Give a text once if all targets have the same, and else each after its target's name."""
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return separator.join(f"{_title(target)}: {text}" for target, text in texts.items())


def _join_items(items: Mapping[str, Sequence[Item]]) -> list[Item]:
    """The same for the items of a panel. Notes with which all begin stand once, above them."""
    filled = {target: list(own) for target, own in items.items() if own}
    first = next(iter(filled.values()), [])
    if all(own == first for own in filled.values()):
        return first
    joined: list[Item] = []
    while all(own and own[0] == first[0] for own in filled.values()):
        joined.append(first[0])
        for own in filled.values():
            del own[0]
    for target, own in filled.items():
        joined += [Heading(_title(target)), *own]
    return joined


def _join_summaries(summaries: Mapping[str, Summary]) -> Summary:
    first = next(iter(summaries.values()))
    terminal_items: list[ReportTable | str] = []
    for target, summary in summaries.items():
        for item in summary.terminal_items:
            if isinstance(item, ReportTable):
                item = item._replace(caption=f"{_title(target)} {item.caption}".strip())
            terminal_items.append(item)
    return first._replace(
        verdict=" ".join(summary.verdict for summary in summaries.values()),
        protocol=_join_texts({target: own.protocol for target, own in summaries.items()}),
        items=_join_items({target: own.items for target, own in summaries.items()}),
        terminal_items=terminal_items,
    )


def _join_panels(reports: Mapping[str, Report]) -> Iterator[Panel]:
    """Join the panels that ask one question. One that recurs, as for each corpus, is counted."""
    matched: dict[tuple[str, int], dict[str, Panel]] = {}
    for target, report in reports.items():
        asked: list[str] = []
        for panel in report.panels:
            matched.setdefault((panel.question, asked.count(panel.question)), {})[target] = panel
            asked.append(panel.question)
    for panels in matched.values():
        yield next(iter(panels.values()))._replace(
            items=_join_items({target: panel.items for target, panel in panels.items()}),
            answer=_join_texts({target: panel.answer for target, panel in panels.items()}),
        )
