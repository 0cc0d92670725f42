"""The other side of a comparison, as a DataFrame shows it."""

from pandas.core.base import PandasObject


class Versus(dict[str, str | None], PandasObject):
    """A dict of the key fields in which the other side differs, which reads and compares as text.

    pandas writes out every other mapping item by item, so this one is also a `PandasObject`.

    >>> str(Versus(system="acoustic")), str(Versus(corpus="emodb", slice="all"))
    ('acoustic', 'corpus=emodb, slice=all')
    >>> Versus(system="acoustic") == {"system": "acoustic"}, Versus(system="acoustic") == "acoustic"
    (True, True)
    """

    def __str__(self) -> str:
        if list(self) == ["system"]:
            return str(self["system"])
        return ", ".join(f"{field}={value}" for field, value in self.items())

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(str(self))
