"""Rungs 2 and 3: the user's own audio, and other corpora."""

from tonebench.keys import DOMAIN_CLASSES, SHARED_CLASSES
from tonebench.report.panels import Columns, Item, Panel
from tonebench.report.reading import BOLD, Reading
from tonebench.report.transfer import Crossing


def domain(reading: Reading) -> Panel:
    name, question = "2. Your audio", "does it work where it will be used?"
    if not (facts := reading.provenance.get("domain")):
        return Panel(name, question, "Not measured. Supply domain: labelled audio from real use.")
    crossings = [
        Crossing(reading, facts, system, reading.view.learns(system), DOMAIN_CLASSES)
        for system in reading.systems
    ]
    items: list[Item] = [_note(crossings[0]), *(crossing.grid() for crossing in crossings)]
    return Panel(name, question, crossings[0].answer(), items)


def transfer(reading: Reading) -> Panel:
    name, question = "3. Other corpora", "does it carry over to other recordings?"
    if not (facts := reading.provenance.get("transfer")):
        return Panel(name, question, "Not measured. Supply transfer: one or more other corpora.")
    crossings = [
        Crossing(reading, facts, system, learns, "all" if learns else SHARED_CLASSES)
        for system, learns in zip(
            reading.systems, map(reading.view.learns, reading.systems), strict=True
        )
    ]
    items: list[Item] = [_note(crossings[0]), Columns([c.picture() for c in crossings])]
    return Panel(name, question, crossings[0].answer(), [*items, *(c.grid() for c in crossings)])


def _note(crossing: Crossing) -> str:
    return (
        f"All scores here are a choice among {', '.join(crossing.classes)}. On the corpus that it "
        "was trained on, a system is tested on held-out speakers. Corpora differ in difficulty, so "
        "the gap to a system trained on the test corpus, on the same clips, is the purer measure "
        f"of transfer. An interval does not cover another training set, which can move a score "
        f"across corpora by several points. {BOLD}"
    )
