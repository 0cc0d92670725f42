"""Rung 5: how far listeners agree, and the systems on their targets."""

from collections.abc import Iterator

from tonebench.keys import AGAINST_LISTENERS, LISTENER, MAJORITY
from tonebench.report.lookup import amount, size_of, with_interval
from tonebench.report.panels import Cell, Grid, Heading, Item, Panel, Row, gap_cell, score_cell
from tonebench.report.reading import BOLD, Reading
from tonebench.report.sections import sections
from tonebench.report.view import heading, number
from tonebench.wording import count


def panel(reading: Reading) -> Panel:
    name, question = "5. Listeners", "how far do people agree, and where does it stand?"
    scores = reading.record.scores["slice"]
    if not (levels := sorted(set(scores[scores.str.startswith("agreement:")]))):
        answer = "Not measured. Supply each clip's votes, in a votes_<class> column for each class."
        return Panel(name, question, answer)
    items = [*_same_targets(reading), *_by_level(reading, levels), *_soft(reading)]
    stand_in = "The listeners are simulated. " * ("votes_simulated" in reading.provenance)
    return Panel(name, question, stand_in + _answer(reading), items)


def _answer(reading: Reading) -> str:
    alpha = reading.score(LISTENER, "krippendorff_alpha")
    listener, own, majority = (
        reading.score(system, "accuracy", condition=AGAINST_LISTENERS)
        for system in (LISTENER, reading.best, MAJORITY)
    )
    if not (alpha and own):
        return "Agreement: not measured. Supply counts of votes, two or more a clip, that vary."
    return (
        f"Krippendorff's alpha is {with_interval(alpha)}. The other listeners' choice is matched "
        f"by one listener on {amount(listener)} of clips, by the system on {amount(own)}, and by "
        f"always “{reading.provenance['majority']}” on {amount(majority)}."
    )


def _same_targets(reading: Reading) -> Iterator[Item]:
    if "majority" not in reading.provenance:
        return
    named = {LISTENER: ("One listener", "held out from the others")}
    named |= {system: (system, "") for system in reading.systems}
    named[MAJORITY] = ("Majority", f"always “{reading.provenance['majority']}”")
    rows = []
    for system, (name, detail) in named.items():
        cells = []
        for metric in ("accuracy", "uar"):
            cells.append(score_cell(reading.score(system, metric, condition=AGAINST_LISTENERS)))
            gap = reading.gap(system, metric, "system", condition=AGAINST_LISTENERS)
            cells.append(gap_cell(gap) if gap else Cell(""))
        rows.append(Row(name, cells, detail, is_reference=system in (LISTENER, MAJORITY)))
    yield Heading("Everyone against the same targets")
    yield (
        f"Alpha, over {count(reading.provenance['votes'], 'vote')}, is 1 where listeners always "
        "agree and 0 at chance. Below, each listener is held out in turn, and the commonest choice "
        "of the rest is the target. A system that was trained on other labels, such as what an "
        f"actor meant, can score well on those and badly here. {BOLD}"
    )
    versus = "Against a listener"
    yield Grid(["", "Accuracy %", versus, "UAR %", versus], rows)


def _by_level(reading: Reading, levels: list[str]) -> Iterator[Item]:
    rows = []
    for level in levels:
        size = size_of(reading.score(reading.best, "accuracy", slice=level))
        rows.append(Row(f"{level.partition(':')[2]} of listeners chose the label", detail=size))
        for system in reading.systems:
            scores = (
                reading.score(system, m, slice=level)
                for m in ("accuracy", "uar", "mean_confidence")
            )
            rows.append(Row(system, list(map(score_cell, scores))))
    yield Heading("By level of agreement")
    yield "These scores are against the corpus's labels. Each range includes its upper end."
    yield Grid(["System", "Accuracy %", "UAR %", "Confidence %"], rows)


def _soft(reading: Reading) -> Iterator[Item]:
    if not (soft := sections(reading.voted).get("soft")):
        return
    rows = [
        Row(system, [score_cell(reading.score(system, metric)) for metric in soft.metrics])
        for system in soft.systems
    ]
    for name, detail, scores in soft.references:
        cells = [Cell(number(scores[m], m) if m in scores else "") for m in soft.metrics]
        rows.append(Row(name, cells, detail, is_reference=True))
    yield Heading(soft.title)
    yield soft.note
    yield Grid(["System", *map(heading, soft.metrics)], rows)
