"""One system's answers on one corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from tonebench.errors import InputError
from tonebench.records import Finding, read_exposure
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import listing, suggestion


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    system: str
    corpus: str
    rows: pd.DataFrame  # id, prediction and status; fold, confidence and p_<class> where known
    provenance: dict[str, Any]
    findings: list[Finding] = field(default_factory=list)
    exposure: str = "undeclared"
    condition: str = "none"
    scheme: str | None = None  # the one under which its classes were already merged
    classes: tuple[str, ...] = ()  # those that it has a column for
    own_clips: bool = False  # it was meant to answer its rows only, so no other clip is missing

    @property
    def is_live(self) -> bool:
        return "file" not in self.provenance

    def __repr__(self) -> str:
        return f"{self.system} on {self.corpus}: {len(self.rows):,} rows"


def with_exposures(answers: Sequence[Answers], declared: Pairs) -> list[Answers]:
    """SYSTEM=EXPOSURE or SYSTEM@CORPUS=EXPOSURE. A bare one is for all that are undeclared."""
    pairs = read_pairs(declared, "--exposure", plain_values=True)
    exposures = {name: read_exposure(text, "--exposure") for name, text in pairs}
    if len(exposures) < len(pairs):
        raise InputError("--exposure is given twice without a system. Write SYSTEM=EXPOSURE.")
    systems = list(dict.fromkeys(entry.system for entry in answers))
    for name in exposures.keys() - {"", *systems, *(f"{a.system}@{a.corpus}" for a in answers)}:
        raise InputError(
            f"--exposure names {name!r}, and the systems are: {listing(systems, limit=12)}."
            + suggestion(name, systems)
        )

    def exposure_of(entry: Answers) -> str:
        named = exposures.get(f"{entry.system}@{entry.corpus}") or exposures.get(entry.system)
        if named and entry.is_live and entry.exposure not in (named, "undeclared"):
            raise InputError(
                f"{entry.system} is {entry.exposure} on {entry.corpus}, so it is not {named}."
            )
        own = entry.exposure if entry.exposure != "undeclared" else None
        return named or own or exposures.get("", "undeclared")

    return [replace(entry, exposure=exposure_of(entry)) for entry in answers]
