"""The panels of DeepDialogue's report."""

from functools import partial
from typing import Any

from tonebench.keys import NATURAL, NORMAL, RANDOM_SPLIT, VALIDATION
from tonebench.report import charts
from tonebench.report.lookup import amount, gap_span, signed, size_of, with_interval
from tonebench.report.panels import (
    Analysis,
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
from tonebench.report.reading import BOLD, Reading
from tonebench.report.view import heading, percent
from tonebench.wording import count, listing

_METRICS = ("accuracy", "macro_f1", "uar")


class Target:
    """The scores on one target corpus."""

    def __init__(self, reading: Reading, facts: dict[str, Any]) -> None:
        self._reading, self.classes, self.facts = reading, facts["classes"], facts["corpora"][1]
        self.name, self.title = self.facts["name"], self.facts["title"]
        self.system, self.probe = (
            reading.provenance["study"]["best"],
            reading.provenance["baseline"]["name"],
        )
        source = reading.home if reading.view.learns(self.system) else None
        self._key = {"corpus": self.name, "trained_on": source}

    def away(self, metric: str, **key: Any) -> Any:
        return self._reading.score(self.system, metric, **self._key, **key)

    def at_home(self, metric: str, **key: Any) -> Any:
        return self._reading.score(self.system, metric, slice=f"classes:{self.name}", **key)

    def probed(self, metric: str, **key: Any) -> Any:
        return self._reading.score(
            self.probe, metric, corpus=self.name, trained_on=self.name, **key
        )

    def gap(self, metric: str, differing: str, **key: Any) -> Any:
        return self._reading.gap(self.system, metric, differing, **self._key, **key)


def held_out(reading: Reading) -> Panel:
    view, best = reading.view, reading.provenance["study"]["best"]
    accuracy, f1 = (reading.score(best, metric) for metric in _METRICS[:2])
    answer = (
        f"Accuracy is {with_interval(accuracy)} and macro-F1 {with_interval(f1)}, on "
        f"{size_of(accuracy)}."
    )
    rows = []
    for system in sorted(reading.systems, key=lambda name: name != best):
        scores = [reading.score(system, "accuracy", slice=VALIDATION)]
        scores += [reading.score(system, metric) for metric in _METRICS]
        rows.append(
            Row(system, list(map(score_cell, scores)), "best on validation" * (system == best))
        )
    for name, detail, expected in view.references:
        cells = [Cell(""), *(Cell(percent(expected[metric])) for metric in _METRICS)]
        rows.append(Row(name, cells, detail, is_reference=True))
    note = (
        f"Under each score is its 95% interval. Macro-F1 always divides by these "
        f"{len(view.classes)} classes: {', '.join(view.classes)}. Validation accuracy chose the "
        "epoch and the system, so it runs high."
    )
    grid = Grid(["System", "Validation accuracy %", *map(heading, _METRICS)], rows, note=note)
    items: list[Item] = [
        grid,
        Analysis("Learning curves, classes and calibration", view, is_open=True),
    ]
    return Panel("Held out", "what is learned from this corpus?", answer, items)


def transfer(targets: list[Target]) -> Panel:
    found = []
    for target in targets:
        line = f"On {target.title}, UAR is {with_interval(target.away('uar'))}"
        if probed := target.probed("uar"):
            line += f", against {amount(probed)} for a probe trained there"
        if normal := target.away("accuracy", slice=NORMAL):
            line += f"; at normal intensity, accuracy is {amount(normal)}"
        found.append(f"{line}.")
    items: list[Item] = [
        "The system has had no training on the target, and chooses among the shared classes. "
        "The probe is trained on the target. A random split lets it hear each test speaker."
    ]
    items += [_transfer_grid(target) for target in targets]
    return Panel("Transfer", "does it carry over to other speech?", " ".join(found), items)


def _transfer_grid(target: Target) -> Grid:
    rows = []
    for part, title in (("all", "All clips"), (NORMAL, "Normal intensity, as in the paper")):
        if not (size := target.away("accuracy", slice=part)):
            continue
        rows.append(Row(title, detail=size_of(size)))
        for name, detail, score in (
            (target.system, "zero-shot", target.away),
            (target.probe, "trained here, on other speakers", target.probed),
            (
                target.probe,
                "trained here, on a random split",
                partial(target.probed, condition=RANDOM_SPLIT),
            ),
        ):
            if score("accuracy", slice=part):
                rows.append(Row(name, [score_cell(score(m, slice=part)) for m in _METRICS], detail))
    note = (
        f"The classes are {', '.join(target.classes)}; chance is "
        f"{percent(1 / len(target.classes))}% UAR."
    )
    if gap := target.gap("uar", "trained_on"):
        note += (
            f" Against the probe on other speakers, UAR differs by "
            f"{signed(gap)} points ({gap_span(gap)})."
        )
    return Grid(["System", *map(heading, _METRICS)], rows, target.title, note)


def by_class(targets: list[Target]) -> Panel:
    first = targets[0]
    gaps = {
        name: gap for name in first.classes if (gap := first.gap("recall", "corpus", label=name))
    }
    clear = sorted(
        (n for n in gaps if gaps[n].significant and gaps[n].difference < 0),
        key=lambda n: gaps[n].difference,
    )
    falls = listing((f"{name} ({signed(gaps[name])} points)" for name in clear), limit=3)
    answer = f"On {first.title}, " + (
        f"recall falls for {falls}." if clear else "no class's fall in recall is significant."
    )
    items: list[Item] = [
        "Both sides are a choice among the shared classes. Recall also rises for a class that the "
        f"system answers too often. {BOLD}"
    ]
    for target in targets:
        sides = {"Held out": target.at_home, target.title: target.away}
        series = {
            title: [side("recall", label=c) for c in target.classes]
            for title, side in sides.items()
        }
        rows = [
            Row(
                name,
                [*map(score_cell, scores), gap_cell(target.gap("recall", "corpus", label=name))],
            )
            for name, *scores in zip(target.classes, *series.values(), strict=True)
        ]
        draw = partial(charts.dots, target.classes, series, "Recall with its 95% interval")
        grid = Grid(["Class", "Held-out recall %", f"On {target.title} %", "Gap"], rows)
        items.append(Columns([grid, Picture(draw, f"Recall of each class on {target.title}")]))
    return Panel("By class", "which emotions do not carry over?", answer, items)


def balance(reading: Reading) -> Panel:
    best, natural = (reading.provenance["study"][name] for name in ("best", "natural"))
    total, commonest = sum(natural.values()), max(natural, key=natural.get)
    answer = (
        f"At the class balance of all {count(total, 'clip')}, accuracy is "
        f"{with_interval(reading.score(best, 'accuracy', slice=NATURAL))}. Always “{commonest}” "
        f"would score {percent(natural[commonest] / total)}%."
    )
    tested = reading.score(best, "accuracy").n
    shares = [
        Row(
            name,
            [
                Cell(percent(reading.score(best, "recall", label=name).n / tested)),
                Cell(percent(n / total)),
            ],
        )
        for name, n in natural.items()
    ]
    scores = [
        Row(
            system,
            [
                score_cell(reading.score(system, m, slice=part))
                for m in _METRICS[:2]
                for part in ("all", NATURAL)
            ],
        )
        for system in reading.systems
    ]
    items: list[Item] = [
        "The test clips are reweighted so that each class counts as it does in the whole corpus.",
        Grid(["System", "Accuracy %", "Reweighted", "Macro-F1 %", "Reweighted"], scores),
        Columns([Grid(["Class", "Test set %", "Whole corpus %"], shares)]),
    ]
    return Panel("Natural balance", "does the balanced sample flatter it?", answer, items)


def published(reading: Reading, targets: list[Target]) -> Panel:
    figures = reading.provenance["published"]
    target = next((t for t in targets if t.away("accuracy", slice=NORMAL)), targets[0])
    part = NORMAL if target.away("accuracy", slice=NORMAL) else "all"
    ours = {
        "held_out": ("Held-out turns", reading.score(target.system, "accuracy")),
        "zero_shot": ("Zero-shot on RAVDESS", target.away("accuracy", slice=part)),
        "probe": (
            "A probe trained on RAVDESS",
            target.probed("accuracy", slice=part, condition=RANDOM_SPLIT),
        ),
    }
    rows = []
    for figure in figures:
        name, score = ours[figure["figure"]]
        value = "about 90" if figure["figure"] == "held_out" else percent(figure["value"])
        cells = [Cell(value), score_cell(score), Cell("no" if figure["differences"] else "yes")]
        rows.append(Row(name, cells, "; ".join(figure["differences"])))
    comparable = [row.name.lower().replace("ravdess", "RAVDESS") for row in rows if not row.detail]
    answer = "The paper has about 90% held out and 56.6% on RAVDESS. "
    answer += (
        f"Comparable here: {listing(comparable)}." if comparable else "This run is not comparable."
    )
    note = (
        f"From Koudounas et al. 2025. Ours are on {target.title}, the probe's on a random split. "
        "Unlike the authors' code, tonebench restores the best epoch and pools over no padding."
    )
    grid = Grid(["Accuracy", "Published %", "Here %", "Comparable"], rows, note=note)
    return Panel("Published", "how does it compare with the paper?", answer, [grid])
