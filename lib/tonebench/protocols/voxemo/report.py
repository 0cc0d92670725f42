"""The report of VoxEmo's protocol. Its first screen is about the first corpus."""

from collections.abc import Iterator
from functools import partial

from tonebench.corpora.catalogue import catalogue
from tonebench.metrics.soft import KL_FLOOR
from tonebench.protocols.voxemo.predicting import PROMPT_ENSEMBLE, PROMPT_PREFIX
from tonebench.protocols.voxemo.scoring import ALL_PROMPTS, LISTENERS, PRIOR, UNIFORM
from tonebench.records import Json, Record
from tonebench.report import figures, sentences
from tonebench.report.assembly import assemble_report, software_name, warnings_for_methods
from tonebench.report.formatting import (
    BOLD_NOTE,
    format_gap,
    format_gap_interval,
    format_score,
    format_size,
    format_value,
    gap_cell,
    metric_heading,
    percent,
    score_cell,
    title_with_credit,
)
from tonebench.report.lookup import Score, ScoreLookup
from tonebench.report.methods import describe_system, interval_details
from tonebench.report.panels import Cell, Columns, Item, Panel, Plot, Report, ReportTable, Row
from tonebench.report.transfer import TransferMatrix
from tonebench.wording import count, listing

_LABEL_METRICS = ("accuracy", "uar", "micro_f1", "macro_f1", "parse_failure")
_VOTE_METRICS = ("kl", "kl_floored", "js", "total_variation", "cosine", "mse")
_REFERENCES = {
    UNIFORM: ("Uniform", "every class alike"),
    PRIOR: ("Prior", "the corpus's mean vote"),
    LISTENERS: ("Listeners", "a random half against the other half"),
}
_CAVEAT = (
    "A language model may have met these clips in training, and the best prompt here was picked on "
    f"the test clips, so quote the ensemble or a prompt chosen beforehand. {sentences.DELIVERY}"
)


class _PromptResults:
    """The scores on one corpus. Unless a condition is given, they are of a system's last one.

    Attributes:
        conditions: Each system's, which end with the ensemble if it has one.
        prompted: The systems that take a prompt.
        best: The best of those, or if there are none, of the others.
        rival: The best other system that takes no prompt, if there is one.
    """

    def __init__(self, scores: ScoreLookup, corpus: Json) -> None:
        self.scores = scores
        self.corpus = corpus
        self.title: str = corpus["title"]
        rows = scores.record.scores
        rows = rows[(rows["corpus"] == corpus["name"]) & rows["trained_on"].isna()]
        rows = rows[rows["metric"] == "accuracy"]
        self.language_slices = [name for name in rows["slice"].unique() if name != "all"]
        self.conditions: dict[str, list[str]] = {
            system: list(table["condition"].unique())
            for system, table in rows.groupby("system", sort=False)
        }

        def macro_f1(system: str) -> float:
            return self.score(system, "macro_f1").value

        self.prompted = [name for name in self.conditions if self.conditions[name] != ["none"]]
        self.best = max(self.prompted or self.conditions, key=macro_f1, default="")
        others = [name for name in self.conditions if name not in (self.best, *self.prompted)]
        self.rival = max(others, key=macro_f1, default=None)

    def _key(self, system: str) -> dict[str, str]:
        last = self.conditions.get(system, ["none"])[-1]
        return {"corpus": self.corpus["name"], "condition": last}

    def score(self, system: str, metric: str, **key: str) -> Score:
        return self.scores.score(system, metric, **self._key(system) | key)

    def get(self, system: str, metric: str, **key: str) -> Score | None:
        return self.scores.get(system, metric, **self._key(system) | key)

    @property
    def prompts(self) -> list[str]:
        """The conditions of the best system's single prompts."""
        conditions = self.conditions[self.best]
        return [name for name in conditions if name not in ("none", PROMPT_ENSEMBLE)]


def build_report(record: Record) -> Report:
    """Turn the record of VoxEmo's protocol into panels."""
    scores = ScoreLookup(record)
    corpora = [_PromptResults(scores, corpus) for corpus in record.provenance["evaluated"]]
    corpora = [results for results in corpora if results.conditions]
    prompts = record.provenance["prompts"]
    return assemble_report(
        record,
        title=f"VoxEmo's protocol on {listing((results.title for results in corpora), limit=4)}",
        verdict=_verdict(corpora[0]),
        protocol=_protocol(corpora),
        caveat=sentences.SYNTHETIC if scores.corpus["synthetic"] else _CAVEAT,
        panels=[
            _overall_panel(scores, corpora),
            _prompts_panel(corpora),
            _listeners_panel(corpora),
            _transfer_panel(scores),
            *_published_panels(corpora),
        ],
        methods=" ".join(_methods(record, corpora)),
        corpora=record.provenance["evaluated"],
        provenance={f"The prompt {name}": prompt for name, prompt in prompts.items()},
    )


def _prompt_name(condition: str) -> str:
    return condition.removeprefix(PROMPT_PREFIX).replace("none", "no prompt")


def _verdict(results: _PromptResults) -> str:
    best = results.score(results.best, "macro_f1")
    verdict = f"{results.best} scores {format_score(best)} macro-F1 on {results.title}"
    if best.condition == PROMPT_ENSEMBLE:
        verdict += f" as an ensemble of {len(results.prompts)} prompts"
    if results.rival:
        rival = results.score(results.rival, "macro_f1")
        verdict += f", against {format_value(rival)} for {results.rival}"
    uar = results.get(results.best, "uar")
    chance = 1 / len(results.corpus["classes"])
    if uar and uar.low <= chance:
        verdict += (
            f". It is not clearly above chance: its UAR is {format_score(uar)}, and chance is "
            f"{percent(chance)}%"
        )
    return f"{verdict}."


def _protocol(corpora: list[_PromptResults]) -> str:
    first = corpora[0]
    tested = first.score(first.best, "accuracy")
    classes = count(len(first.corpus["classes"]), "class", "classes")
    protocol = f"{first.title}: {format_size(tested)}, {classes}"
    if first.prompts:
        protocol += f"; prompts {listing(map(_prompt_name, first.prompts))}"
    protocol += f"; 95% intervals over {tested.grouped_by}s."
    if len(corpora) > 1:
        protocol += f" The lines below are for {first.title}."
    return protocol


def _methods(record: Record, corpora: list[_PromptResults]) -> Iterator[str]:
    main = record.provenance["corpus"]
    cited = []
    systems: list[str] = []
    for results in corpora:
        size = format_size(results.score(results.best, "accuracy"))
        cited.append(f"{title_with_credit(results.corpus)}, {size}")
        systems += results.conditions
    yield (
        f"Following VoxEmo (arXiv:2603.08936), we evaluated on {'; '.join(cited)}, with "
        f"{software_name(record)}."
    )
    for name in dict.fromkeys(systems):
        system = record.provenance["systems"].get(name)
        if not system:
            yield f"The replies of {name} were generated elsewhere."
        elif system.get("learns", True):
            yield f"{name} is {describe_system(system)}, trained on {main['split']['description']}."
        else:
            yield f"{name} is {describe_system(system)}."
    yield (
        "A reply's last label field was matched to the corpus's classes, and a reply without one "
        "plain label counts as wrong. The ensemble gives each class its share of the prompts' "
        "votes, with a failure spread evenly. 95% intervals come from a jackknife over "
        f"{main['grouped_by']}s."
    )
    yield from interval_details(record.provenance, main["grouped_by"])
    if any(results.get(PRIOR, "js") for results in corpora):
        yield (
            "Distributions were compared with each clip's unsmoothed vote shares: KL in nats with "
            f"a floor of {KL_FLOOR:g}, and JS in bits."
        )
    yield from warnings_for_methods(record, record.provenance["evaluated"])


def _overall_panel(scores: ScoreLookup, corpora: list[_PromptResults]) -> Panel:
    first = corpora[0]
    uar = first.score(first.best, "uar")
    subject = "The ensemble's UAR" if uar.condition == PROMPT_ENSEMBLE else "The UAR"
    chance = percent(1 / len(first.corpus["classes"]))
    answer = f"{subject} is {format_score(uar)}, where chance is {chance}%."
    if first.rival:
        answer += f" {first.rival} has {format_score(first.score(first.rival, 'uar'))}."

    note = (
        "The ensemble counts each prompt's answer as a vote, and spreads a failure over all "
        "classes. A tie goes to the leader that the earliest prompt chose. The spread is the best "
        "prompt less the worst, and chance alone makes some. Corpora have different classes, so "
        "they are not averaged."
    )
    items: list[Item] = [note, _language_table(corpora)]
    titles = {results.corpus["name"]: results.title for results in corpora}
    for gap in scores.comparisons:
        if gap.metric == "macro_f1" and "system" in gap.versus:
            verdict = "significant" if gap.significant else "not significant"
            items.append(
                f"On {titles[gap.corpus]}, {gap.system} differs from {gap.versus['system']} by "
                f"{format_gap(gap)} points of macro-F1 ({format_gap_interval(gap)}), which is "
                f"{verdict}."
            )
    return Panel("how good is each system, by corpus and language?", items, "Overall", answer)


def _language_table(corpora: list[_PromptResults]) -> ReportTable:
    metrics = ("uar", "macro_f1", "parse_failure")
    by_language: dict[str, list[Row]] = {}
    for results in corpora:
        slices = {name.partition(":")[2]: name for name in results.language_slices}
        if not slices:
            slices = {", ".join(results.corpus["languages"]): "all"}
        for language, name in slices.items():
            group = by_language.setdefault(language or "Language not given", [])
            for system in results.conditions:
                cells = [score_cell(results.get(system, metric, slice=name)) for metric in metrics]
                spread = results.get(system, "macro_f1_spread", condition=ALL_PROMPTS, slice=name)
                tested = results.score(system, "accuracy", slice=name)
                note = f"{_prompt_name(tested.condition)}; {format_size(tested)}"
                group.append(Row(f"{results.title}: {system}", [*cells, score_cell(spread)], note))
    rows = []
    for language in sorted(by_language):
        rows += [Row(language), *by_language[language]]
    headings = ["Corpus and system", *map(metric_heading, metrics), "Spread of macro-F1"]
    return ReportTable(headings, rows)


def _prompts_panel(corpora: list[_PromptResults]) -> Panel:
    items: list[Item] = [
        "Direct asks for the label alone. Before it, t asks for a transcript, a for a description "
        "of the voice, and r for reasoning. A reply without one plain label is a parse failure, "
        f"and is wrong. The gap is in macro-F1, against the first prompt. {BOLD_NOTE}"
    ]
    for results in corpora:
        plots = [_prompts_plot(results, system) for system in results.prompted]
        items += [_prompts_table(results), Columns(plots)]
    return Panel("how much does the wording matter?", items, "Prompts", _prompts_answer(corpora[0]))


def _prompts_answer(results: _PromptResults) -> str:
    if not results.prompts:
        return "Not measured: no system takes a prompt."
    score = partial(results.score, results.best)
    f1s = [score("macro_f1", condition=prompt) for prompt in results.prompts]
    f1s.sort(key=lambda f1: f1.value)
    texts = [f"{format_value(f1)} ({_prompt_name(f1.condition)})" for f1 in f1s]
    answer = f"Macro-F1 runs from {texts[0]} to {texts[-1]}."
    if len(texts) == 1:
        answer = f"Only one was asked: {texts[0]}."
    failures = [score("parse_failure", condition=prompt).value for prompt in results.prompts]
    rates = " to ".join(dict.fromkeys([percent(min(failures)), percent(max(failures))]))
    return f"{answer} Of the replies, {rates}% could not be parsed."


def _prompts_table(results: _PromptResults) -> ReportTable:
    rows = []
    for system, conditions in results.conditions.items():
        rows.append(Row(system, note=results.score(system, "accuracy").exposure))
        for condition in conditions:
            key = {"corpus": results.corpus["name"], "condition": condition}
            cells = [score_cell(results.get(system, metric, **key)) for metric in _LABEL_METRICS]
            cells.append(gap_cell(results.scores.gap(system, "macro_f1", "condition", **key)))
            tied = results.get(system, "tied", **key)
            note = f"{format_value(tied)} tied" if tied else ""
            rows.append(Row(_prompt_name(condition), cells, note))
    size = format_size(results.score(results.best, "accuracy"))
    note = f"{size}. The classes are {', '.join(results.corpus['classes'])}."
    headings = ["Prompt", *map(metric_heading, _LABEL_METRICS), "Gap"]
    return ReportTable(headings, rows, results.title, note)


def _prompts_plot(results: _PromptResults, system: str) -> Plot:
    conditions = results.conditions[system]
    series = {
        "Macro-F1": [results.get(system, "macro_f1", condition=c) for c in conditions],
        "Parse failures": [results.get(system, "parse_failure", condition=c) for c in conditions],
    }
    names = list(map(_prompt_name, conditions))
    draw = partial(figures.dots, names=names, series=series, label="With 95% intervals")
    return Plot(draw, f"Macro-F1 and parse failures of {system} by prompt", system)


def _listeners_panel(corpora: list[_PromptResults]) -> Panel:
    panel = partial(Panel, "does it disagree as people do?", name="Listeners")
    voted = [results for results in corpora if results.get(PRIOR, "js")]
    if not voted:
        return panel(answer="Not measured. Supply votes_<class> columns, as CREMA-D has.")
    first = voted[0]
    titles = {first.rival: first.rival, PRIOR: "the prior", LISTENERS: "half of the listeners"}
    others = []
    for system, title in titles.items():
        js = first.get(system, "js") if system else None
        if js:
            others.append(f"{format_value(js)} for {title}")
    answer = (
        f"On {first.title}, JS divergence from the votes is "
        f"{format_score(first.score(first.best, 'js'))}, against {', '.join(others)}. Lower is "
        "better."
    )
    note = (
        "Each clip's distribution against the shares of its votes. Lower is better, but for the "
        f"cosine. For KL, probabilities are raised to {KL_FLOOR:g}. An ensemble of a few prompts "
        "gives many classes nothing, so where many clips are at that floor, the floor decides KL. "
        "Each half of the listeners is a small sample, so their row overstates how much they "
        "differ."
    )
    return panel([note, *map(_votes_table, voted)], answer=answer)


def _votes_table(results: _PromptResults) -> ReportTable:
    rows = []
    for system in dict.fromkeys([*results.conditions, *_REFERENCES]):
        if js := results.get(system, "js"):
            name, note = _REFERENCES.get(system, (system, _prompt_name(js.condition)))
            cells = [score_cell(results.get(system, metric)) for metric in _VOTE_METRICS]
            rows.append(Row(name, cells, note, is_reference=system in _REFERENCES))
    return ReportTable(["System", *map(metric_heading, _VOTE_METRICS)], rows, results.title)


def _transfer_panel(scores: ScoreLookup) -> Panel:
    panel = partial(Panel, "does training on one help on another?", name="Across corpora")
    aligned = scores.provenance.get("transfer")
    if not aligned:
        advice = "Set cross_corpus, with two corpora and a system such as llm:MODEL+lora."
        return panel(answer=f"Not measured. {advice}")
    systems = dict.fromkeys(score.system for score in scores.scores if score.trained_on)
    matrices = [TransferMatrix(scores, aligned, s, learns=True, home_slice="all") for s in systems]
    items: list[Item] = [
        f"The classes are {', '.join(aligned['classes'])}. {BOLD_NOTE}",
        Columns([matrix.plot() for matrix in matrices]),
        *(matrix.table() for matrix in matrices),
    ]
    return panel(items, answer=f"{matrices[0].system}: {matrices[0].answer()}")


def _published_panels(corpora: list[_PromptResults]) -> Iterator[Panel]:
    for results in corpora:
        # A user may rename a published corpus, but a run stores it under the catalogue's title.
        if results.title != catalogue()["crema-d"].title:
            continue
        rows = [
            Row("Qwen2-Audio-7B-Instruct", [Cell("61.9")], "published; direct prompt", True),
            Row("A supervised model", [Cell("71.0")], "published", True),
        ]
        for system, (first, *_) in results.conditions.items():
            cell = score_cell(results.get(system, "macro_f1", condition=first))
            rows.append(Row(system, [cell], f"here; {_prompt_name(first)}"))
        note = "From arXiv:2603.08936, at second hand, with its own prompts and EmoBox's split."
        table = ReportTable(["System", "Macro-F1 %"], rows, note=note)
        answer = (
            "On CREMA-D the paper has a macro-F1 of 61.9% for Qwen2-Audio. This run is not "
            "comparable."
        )
        yield Panel("what does the paper report?", [Columns([table])], "Published", answer)
