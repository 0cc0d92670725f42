"""The report of a comparison: what varied, and a ranking for each set of clips that is shared."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

import pandas as pd

from tonebench import protocols
from tonebench.metrics import METRICS
from tonebench.metrics.classification import HEADLINE, MULTILABEL_HEADLINE, headline_metrics
from tonebench.protocols.comparison.checks import describe_setting
from tonebench.protocols.comparison.pairing import Setting
from tonebench.records import Json, Record
from tonebench.report import figure_data, figures, sentences
from tonebench.report.assembly import software_name
from tonebench.report.formatting import (
    format_score,
    format_size,
    metric_heading,
    metric_in_sentence,
    percent,
    score_cell,
)
from tonebench.report.lookup import Comparison, Score, ScoreLookup
from tonebench.report.matrix_table import CorpusMatrix
from tonebench.report.panels import (
    Cell,
    Columns,
    Folded,
    Item,
    Panel,
    Paragraph,
    Plot,
    Properties,
    Report,
    ReportTable,
    Row,
    Summary,
)
from tonebench.report.varied import describe_varied
from tonebench.wording import count, listing

_CAVEAT = (
    "Choosing the best of several runs by its test score makes that score optimistic. Confirm it "
    "on speakers that played no part in the choice."
)
_RANKS_NOTE = "A rank marked = is shared. Under each score is its 95% interval."
_MAX_LISTED_PAIRS = 15
_MAX_DRAWN_SYSTEMS = 12


class _Ranking:
    """The systems that were tested on one set of clips, the best first."""

    def __init__(self, lookup: ScoreLookup, ranks: pd.DataFrame) -> None:
        self.places = list(ranks["rank"])
        self.scores = [
            lookup.score(row["system"], row["metric"], **_setting(row)._asdict())
            for row in ranks.to_dict("records")
        ]
        settings = [_setting(score._asdict()) for score in self.scores]
        shared = settings[0]
        if len(set(settings)) > 1:
            shared = shared._replace(trained_on=None)
        self.title = describe_setting(shared)
        members = {_address(score._asdict()) for score in self.scores}
        self.pairs: list[Comparison] = []
        for pair in lookup.comparisons:
            if pair.metric == self.scores[0].metric and pair.slice == "all":
                sides = {_address(pair._asdict()), _address(pair._asdict() | pair.versus)}
                if len(sides & members) == 2:
                    self.pairs.append(pair)


def _setting(row: Json) -> Setting:
    trained_on = row["trained_on"] if isinstance(row["trained_on"], str) else None
    return Setting(row["corpus"], row["condition"], trained_on)


def _address(row: Json) -> tuple[str, Setting]:
    return row["system"], _setting(row)


def build_report(record: Record) -> Report:
    """Turn a comparison's record into panels."""
    runs = record.provenance["runs"]
    _declare_metrics()
    first_corpus = next(iter(record.provenance["corpora"].values()))["corpus"]
    lookup = ScoreLookup(replace(record, provenance=record.provenance | {"corpus": first_corpus}))
    ranks = record.tables.get("ranks", pd.DataFrame(columns=["test_set"]))
    rankings = [_Ranking(lookup, rows) for _, rows in ranks.groupby("test_set")]
    run_of = {(row["system"], row["corpus"]): row["run"] for row in lookup.rows("runs")}
    across_runs = [
        ranking
        for ranking in rankings
        if len({run_of[score.system, score.corpus] for score in ranking.scores}) > 1
    ]

    tables = [_ranking_table(lookup, ranking) for ranking in rankings]
    tables += _unpaired_tables(lookup, rankings, run_of)
    first_screen = [*_varied_table(runs), *tables]
    titles = [part["corpus"]["title"] for part in record.provenance["corpora"].values()]
    protocol = f"{count(len(runs), 'run')} on {listing(titles, 4)}; scores as each run saved them."
    summary = Summary(
        _verdict(record, across_runs),
        protocol,
        record.findings,
        caveat=_CAVEAT,
        items=[*first_screen, *_plot(record, across_runs)],
        terminal_items=[*first_screen, *_terminal_pairs(across_runs)],
    )
    paragraph = _methods(record, rankings)
    panels = [
        *_pairs_panel(rankings),
        Panel("Methods", [Paragraph(paragraph)]),
        _provenance(record),
    ]
    warnings = [finding.message for finding in record.findings if finding.severity != "info"]
    paper_tables = [
        table._replace(caption=" ".join([f"{table.caption}.", *warnings])) for table in tables
    ]
    if len(tables) == len(rankings) and _is_matrix(record, rankings):
        table = CorpusMatrix(record).paper_table()
        further = [warning for warning in dict.fromkeys(warnings) if warning not in table.caption]
        paper_tables = [table._replace(caption=" ".join([table.caption, *further]))]
    return Report(f"Comparison of {len(runs)} runs", [summary], panels, paragraph, paper_tables)


def _is_matrix(record: Record, rankings: Sequence[_Ranking]) -> bool:
    """Whether each of several corpora has one ranking, and nothing but its plain scores."""
    corpora = record.provenance["corpora"].values()
    is_plain = record.scores["trained_on"].isna() & record.scores["condition"].eq("none")
    is_described = all("grouped_by" in part["corpus"] for part in corpora)
    ranked = [ranking.scores[0].corpus for ranking in rankings]
    return 1 < len(corpora) == len(ranked) == len(set(ranked)) and is_plain.all() and is_described


def _declare_metrics() -> None:
    """A benchmark declares its own metrics, with their titles and units, when it is imported."""
    for module in pkgutil.iter_modules(protocols.__path__):
        import_module(f"tonebench.protocols.{module.name}.report")


def _verdict(record: Record, across_runs: Sequence[_Ranking]) -> str:
    if not across_runs:
        return "No two of these runs can be paired, so no gap between them is tested."
    ranking = across_runs[0]
    best, second = ranking.scores[:2]
    opening = f"On {ranking.title}, {best.system}"
    score = f"{format_score(best)} {metric_in_sentence(best.metric)}"
    tied = []
    for pair in ranking.pairs:
        names = [pair.system, pair.versus["system"]]
        if best.system in names and not pair.significant:
            names.remove(best.system)
            tied += names
    if tied:
        rivals = listing(tied, limit=3, separator="; ")
        verdict = f"{opening} scores {score}, but these data cannot separate it from {rivals}."
    else:
        lead = percent(best.value - second.value)
        verdict = f"{opening} is best, with {score}, {lead} points ahead of {second.system}."
    if len(across_runs) > 1:
        verdict += f" The runs share {count(len(across_runs) - 1, 'more test set')}."
    if any(finding.severity == "error" for finding in record.findings):
        verdict += " Read the errors below before quoting this."
    return verdict


def _plot(record: Record, across_runs: Sequence[_Ranking]) -> Iterator[Item]:
    """Draw the ranking that the verdict is about."""
    if not across_runs:
        return
    scores = across_runs[0].scores[:_MAX_DRAWN_SYSTEMS]
    shown = pd.DataFrame(scores).rename(columns={"label": "class"})
    chance = figure_data.chance_of(record, shown)
    if chance is not None:
        label = f"{METRICS[scores[0].metric].title} with its 95% interval (dashed: guessing)"
        draw = partial(figures.intervals, scores=scores, chance=chance, label=label)
        plot = Plot(draw, "Scores and intervals, as in the table", across_runs[0].title)
        yield Columns([plot, ""])


def _varied_table(runs: Sequence[Json]) -> Iterator[ReportTable]:
    """Tabulate what varied, unless the runs' names say all of it."""
    names = list(runs[0]["varied"])
    if names and any(run["name"] != describe_varied(run["varied"]) for run in runs):
        rows = [Row(run["name"], [Cell(run["varied"][name]) for name in names]) for run in runs]
        yield ReportTable(["Run", *names], rows, "What varied", text_columns=1 + len(names))


def _cells(lookup: ScoreLookup, score: Score, metrics: Sequence[str]) -> list[Cell]:
    key = _setting(score._asdict())._asdict()
    return [score_cell(lookup.get(score.system, metric, **key)) for metric in metrics]


def _ranking_table(lookup: ScoreLookup, ranking: _Ranking) -> ReportTable:
    best = ranking.scores[0]
    metrics = headline_metrics(multilabel=best.metric != HEADLINE[0])
    rows = []
    for place, score in zip(ranking.places, ranking.scores, strict=True):
        rank = f"{place}=" if ranking.places.count(place) > 1 else f"{place}"
        words = [Cell(score.system), Cell(score.exposure)]
        rows.append(Row(rank, [*words, *_cells(lookup, score, metrics)]))
    headings = ["Rank", "System", "Exposure", *map(metric_heading, metrics)]
    caption = f"{ranking.title}: the same {format_size(best)}"
    return ReportTable(headings, rows, caption, _RANKS_NOTE, text_columns=3)


def _unpaired_tables(
    lookup: ScoreLookup, rankings: Sequence[_Ranking], run_of: Mapping[tuple[str, str], str]
) -> Iterator[ReportTable]:
    """Show the classifiers that are in no ranking, and all scores of the runs that have none."""
    provenance = {run["name"]: run["provenance"] for run in lookup.provenance["runs"]}
    ranked = {_address(score._asdict()) for ranking in rankings for score in ranking.scores}
    headline = list(dict.fromkeys([*HEADLINE, *MULTILABEL_HEADLINE]))

    by_run: dict[str, list[Score]] = {}
    for score in lookup.scores:
        if score.slice == "all" and score.label is None and score.metric in METRICS:
            by_run.setdefault(run_of[score.system, score.corpus], []).append(score)
    classifiers: dict[tuple[str, Setting], Score] = {}
    others: dict[Setting, list[Score]] = {}
    for run, scores in by_run.items():
        main = [score for score in scores if score.metric in headline]
        if main and "items" not in provenance[run].get("corpus", {}):
            for score in main:
                classifiers.setdefault(_address(score._asdict()), score)
        else:
            for score in scores:
                others.setdefault(_setting(score._asdict()), []).append(score)

    if unranked := [score for address, score in classifiers.items() if address not in ranked]:
        yield _unranked_table(lookup, unranked, headline)
    for setting, scores in others.items():
        yield _metrics_table(setting, scores)


def _unranked_table(
    lookup: ScoreLookup, scores: Sequence[Score], headline: Sequence[str]
) -> ReportTable:
    metrics = [
        metric
        for metric in headline
        if any(_cells(lookup, score, [metric]) != [Cell()] for score in scores)
    ]
    rows = []
    for score in scores:
        words = [describe_setting(_setting(score._asdict())), score.exposure, format_size(score)]
        rows.append(Row(score.system, [*map(Cell, words), *_cells(lookup, score, metrics)]))
    headings = ["System", "Tested on", "Exposure", "Size", *map(metric_heading, metrics)]
    return ReportTable(headings, rows, "Not paired, and so not ranked", text_columns=4)


def _metrics_table(setting: Setting, scores: Sequence[Score]) -> ReportTable:
    """Dialogue has too many metrics for columns, so each has a row for each system."""
    rows = []
    for metric in dict.fromkeys(score.metric for score in scores):
        for score in scores:
            if score.metric == metric and pd.notna(score.value):
                cells = [Cell(score.system), score_cell(score), Cell(f"{score.n:,}")]
                rows.append(Row(metric_heading(metric), cells))
    caption = f"{describe_setting(setting)}: not paired across runs"
    return ReportTable(["Metric", "System", "Score", "Items"], rows, caption, text_columns=2)


def _listed_pairs(ranking: _Ranking) -> list[Comparison]:
    """All pairs, or if there are many, the best system's with those nearest to it."""
    if len(ranking.pairs) <= _MAX_LISTED_PAIRS:
        return ranking.pairs
    best = ranking.scores[0].system
    pairs = [pair for pair in ranking.pairs if best in (pair.system, pair.versus["system"])]
    return pairs[:_MAX_LISTED_PAIRS]


def _terminal_pairs(rankings: Sequence[_Ranking]) -> Iterator[str]:
    """`tonebench compare` often writes no page, so the terminal has the tests too."""
    for ranking in rankings:
        yield ""
        yield f"Paired tests on {ranking.title}"
        yield from map(sentences.comparison, _listed_pairs(ranking))


def _pairs_panel(rankings: Sequence[_Ranking]) -> Iterator[Panel]:
    items: list[Item] = []
    for ranking in rankings:
        listed = _listed_pairs(ranking)
        lines: list[Item] = [Paragraph(sentences.comparison(pair)) for pair in listed]
        if len(ranking.pairs) > 1:
            lines.append(
                f"Intervals and p-values are corrected for the {len(ranking.pairs)} pairs, all of "
                "which are in comparisons.csv."
            )
        items.append(Folded(ranking.title, lines, is_open=not items))
    if items:
        yield Panel("Do the systems differ?", items)


def _methods(record: Record, rankings: Sequence[_Ranking]) -> str:
    runs = record.provenance["runs"]
    names = listing((run["name"] for run in runs), limit=len(runs), separator="; ")
    parts = [
        f"We compared {len(runs)} runs ({names}) with {software_name(record)}. Each score and its "
        "95% interval are those of its own run."
    ]
    if rankings:
        units = " or ".join(dict.fromkeys(f"{r.scores[0].grouped_by}s" for r in rankings))
        parts.append(
            "Systems with the same test clips, labels and groups were compared by a paired "
            f"jackknife over {units}, with Bonferroni's correction for all pairs on those clips. "
            "Where either was retrained in folds, the variance is raised for that (adapted from "
            "Nadeau and Bengio, 2003)."
        )
    parts += [finding.message for finding in record.findings if finding.severity != "info"]
    return " ".join(parts)


def _provenance(record: Record) -> Panel:
    made = record.provenance
    items: list[Item] = [
        f"Made on {made['created'][:10]} with {software_name(record)}, on {made['platform']}."
    ]
    for part in made["corpora"].values():
        corpus = part["corpus"]
        if corpus.get("credit"):
            items.append(f"{corpus['title']}: {corpus['credit']}. Licence: {corpus['licence']}.")
    for run in made["runs"]:
        parameters = Properties({"benchmark": run["benchmark"], **run["parameters"]})
        items.append(Folded(run["name"], [parameters, Properties(run["provenance"])]))
    return Panel("Provenance", items)
