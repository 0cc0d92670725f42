"""What every kind of report offers to the page, the terminal, the index and a paper."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from tonebench.records import Finding, Record


class Outcome(NamedTuple):
    verdict: str
    protocol: str
    findings: list[Finding]


class Layout(ABC):
    templates: tuple[str, str]  # of the first screen, and of the rest

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def outcomes(self) -> list[Outcome]: ...

    @abstractmethod
    def text(self) -> str:
        """The first screen, for a terminal."""

    @abstractmethod
    def methods(self) -> str: ...

    @abstractmethod
    def latex(self) -> str: ...
