"""The panels of VoxEmo's report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tonebench.keys import LISTENERS, PRIOR, PROMPT
from tonebench.metrics.soft import KL_FLOOR
from tonebench.records import Record
from tonebench.report import charts
from tonebench.report.lookup import Lookup, amount, gap_span, signed, size_of, with_interval
from tonebench.report.panels import (
    Cell,
    Columns,
    Grid,
    Item,
    Panel,
    Picture,
    Row,
    gap_cell,
    score_cell,
)
from tonebench.report.reading import BOLD
from tonebench.report.transfer import Crossing
from tonebench.report.view import heading, percent
from tonebench.report.voxemo.results import ENSEMBLE, REFERENCES, Results, short

_HARD = ("accuracy", "uar", "micro_f1", "macro_f1", "parse_failure")
_SOFT = ("kl", "kl_floored", "js", "total_variation", "cosine", "mse")


def prompts(corpora: list[Results]) -> Panel:
    name, question, first = "Prompts", "how much does the wording matter?", corpora[0]
    items: list[Item] = [
        "Direct asks for the label alone. Before it, t asks for a transcript, a for a description "
        "of the voice, and r for reasoning. A reply without one plain label is a parse failure, "
        f"and is wrong. The gap is in macro-F1, against the first prompt. {BOLD}"
    ]
    for results in corpora:
        items += [_hard_grid(results), Columns([_picture(results, s) for s in results.prompted])]
    if not (asked := first.prompts(first.lead)):
        return Panel(name, question, "Not measured: no system takes a prompt.", items)
    ordered = sorted(asked, key=lambda c: first.score(first.lead, "macro_f1", c).value)
    worst, best = (
        f"{amount(first.score(first.lead, 'macro_f1', c))} ({short(c)})"
        for c in (ordered[0], ordered[-1])
    )
    failures = [first.score(first.lead, "parse_failure", c).value for c in asked]
    rates = " to ".join(dict.fromkeys(percent(end(failures)) for end in (min, max)))
    answer = (
        f"Macro-F1 runs from {worst} to {best}."
        if len(asked) > 1
        else f"Only one was asked: {best}."
    )
    return Panel(name, question, f"{answer} Of the replies, {rates}% could not be parsed.", items)


def _hard_grid(results: Results) -> Grid:
    rows = []
    for system, conditions in results.conditions.items():
        rows.append(Row(system, detail=results.score(system, "accuracy").exposure))
        for condition in conditions:
            cells = [score_cell(results.score(system, metric, condition)) for metric in _HARD]
            gap = results.gap(system, "macro_f1", condition)
            tied = results.score(system, "tied", condition)
            rows.append(
                Row(
                    short(condition),
                    [*cells, gap_cell(gap)],
                    f"{amount(tied)} tied" if tied else "",
                )
            )
    size = size_of(results.score(results.lead, "accuracy"))
    note = f"{size}. The classes are {', '.join(results.facts['classes'])}."
    return Grid(["Prompt", *map(heading, _HARD), "Gap"], rows, results.title, note)


def _picture(results: Results, system: str) -> Picture:
    conditions = results.conditions[system]
    series = {
        title: [results.score(system, metric, condition) for condition in conditions]
        for title, metric in (("Macro-F1", "macro_f1"), ("Parse failures", "parse_failure"))
    }
    draw = partial(charts.dots, list(map(short, conditions)), series, "With 95% intervals")
    return Picture(draw, f"Macro-F1 and parse failures of {system} by prompt", system)


def overview(record: Record, corpora: list[Results]) -> Panel:
    first = corpora[0]
    own = first.score(first.lead, "uar")
    how = "The ensemble's" if own.condition == ENSEMBLE else "The"
    answer = (
        f"{how} UAR is {with_interval(own)}, where chance is "
        f"{percent(1 / len(first.facts['classes']))}%."
    )
    if first.rival:
        answer += f" {first.rival} has {with_interval(first.score(first.rival, 'uar'))}."
    spoken: dict[str, list[Row]] = {}
    for results in corpora:
        parts = {part.partition(":")[2]: part for part in results.languages}
        for language, part in (parts or {", ".join(results.facts["languages"]): "all"}).items():
            spoken.setdefault(language or "Language not given", []).extend(_summary(results, part))
    rows = [
        row for language, own_rows in sorted(spoken.items()) for row in (Row(language), *own_rows)
    ]
    note = (
        "The ensemble counts each prompt's answer as a vote, and spreads a failure over "
        "all classes. "
        "A tie goes to the leader that the earliest prompt chose. The spread is the best "
        "prompt less "
        "the worst, and chance alone makes some. Corpora have different classes, so they are not "
        "averaged."
    )
    headings = [
        "Corpus and system",
        "UAR %",
        "Macro-F1 %",
        "Parse failures %",
        "Spread of macro-F1",
    ]
    items: list[Item] = [note, Grid(headings, rows), *_differences(record, corpora)]
    return Panel("Overall", "how good is each system, by corpus and language?", answer, items)


def _summary(results: Results, part: str) -> Iterator[Row]:
    for system, conditions in results.conditions.items():
        scores = [
            results.score(system, m, None, part) for m in ("uar", "macro_f1", "parse_failure")
        ]
        scores.append(results.score(system, "macro_f1_spread", PROMPT + "all", part))
        size = size_of(results.score(system, "accuracy", None, part))
        yield Row(
            f"{results.title}: {system}",
            list(map(score_cell, scores)),
            f"{short(conditions[-1])}; {size}",
        )


def _differences(record: Record, corpora: list[Results]) -> Iterator[str]:
    titles, table = {results.name: results.title for results in corpora}, record.comparisons
    for gap in table[table["metric"] == "macro_f1"].itertuples():
        if "system" in gap.versus:
            verdict = "significant" if gap.significant else "not significant"
            yield (
                f"On {titles[gap.corpus]}, {gap.system} differs from {gap.versus['system']} by "
                f"{signed(gap)} points of macro-F1 ({gap_span(gap)}), which is {verdict}."
            )


def listeners(corpora: list[Results]) -> Panel:
    name, question = "Listeners", "does it disagree as people do?"
    if not (voted := [results for results in corpora if results.score(PRIOR, "js")]):
        return Panel(name, question, "Not measured. Supply votes_<class> columns, as CREMA-D has.")
    first = voted[0]
    others = {first.rival: first.rival, PRIOR: "the prior", LISTENERS: "half of the listeners"}
    beside = [
        f"{amount(s)} for {title}"
        for key, title in others.items()
        if key and (s := first.score(key, "js"))
    ]
    answer = (
        f"On {first.title}, JS divergence from the votes is "
        f"{with_interval(first.score(first.lead, 'js'))}, "
        f"against {', '.join(beside)}. Lower is better."
    )
    items: list[Item] = [
        "Each clip's distribution against the shares of its votes. Lower is better, but for the "
        f"cosine. For KL, probabilities are raised to {KL_FLOOR:g}. An ensemble of a few prompts "
        "gives many classes nothing, so where many clips are at that floor, the floor decides KL. "
        "Each half of the listeners is a small sample, so their row overstates how much "
        "they differ."
    ]
    for results in voted:
        named: dict[str, Any] = {
            s: (s, short(c[-1])) for s, c in results.conditions.items()
        } | REFERENCES
        rows = [
            Row(
                title,
                [score_cell(results.score(system, m)) for m in _SOFT],
                detail,
                system in REFERENCES,
            )
            for system, (title, detail) in named.items()
            if results.score(system, "js")
        ]
        items.append(Grid(["System", *map(heading, _SOFT)], rows, results.title))
    return Panel(name, question, answer, items)


def across(record: Record, lookup: Lookup) -> Panel:
    name, question = "Across corpora", "does training on one help on another?"
    if not (facts := record.provenance.get("transfer")):
        answer = (
            "Not measured. Set cross_corpus, with two corpora and a system such as llm:MODEL+lora."
        )
        return Panel(name, question, answer)
    systems = record.scores["system"][record.scores["trained_on"].notna()].unique()
    crossings = [
        Crossing(lookup, facts, system, learns=True, home_slice="all") for system in systems
    ]
    items: list[Item] = [f"The classes are {', '.join(facts['classes'])}. {BOLD}"]
    items += [Columns([c.picture() for c in crossings]), *(c.grid() for c in crossings)]
    return Panel(name, question, f"{systems[0]}: {crossings[0].answer()}", items)


def published(corpora: list[Results]) -> Iterator[Panel]:
    for results in corpora:
        if results.title == "CREMA-D":
            rows = [
                Row("Qwen2-Audio-7B-Instruct", [Cell("61.9")], "published; direct prompt", True)
            ]
            rows.append(Row("A supervised model", [Cell("71.0")], "published", True))
            for system, conditions in results.conditions.items():
                score = results.score(system, "macro_f1", conditions[0])
                rows.append(Row(system, [score_cell(score)], f"here; {short(conditions[0])}"))
            answer = (
                "On CREMA-D the paper has a macro-F1 of 61.9% for Qwen2-Audio. This run is "
                "not comparable."
            )
            note = "From arXiv:2603.08936, at second hand, with its own prompts and EmoBox's split."
            grid = Grid(["System", "Macro-F1 %"], rows, note=note)
            yield Panel("Published", "what does the paper report?", answer, [Columns([grid])])
