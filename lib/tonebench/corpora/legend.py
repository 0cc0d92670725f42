"""Which class a number or a code stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tonebench.errors import InputError
from tonebench.labels import SHARED_SEVEN, class_key, class_number, is_known, label_key
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import listing

NO_ANSWER = "-1"
HOW = "with --legend angry,happy,... (counting from 0) or --legend 1=angry,2=happy,..."


@dataclass(frozen=True)
class Legend:
    names: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.names)

    def __str__(self) -> str:
        return listing((f"{code} {name}" for code, name in self.names.items()), limit=12)

    def name(self, label: str) -> str:
        return self.names.get(class_key(label), label)

    def covers(self, labels: Iterable[str]) -> bool:
        return any(class_key(label) in self.names for label in labels)

    def check(self, labels: Iterable[str], source: str) -> None:
        """A legend of numbers must explain every number."""
        if not any(map(class_number, self.names)):
            return
        numbers = {class_number(label) for label in labels} - {None, NO_ANSWER, *self.names}
        if numbers:
            raise InputError(
                f"{source} has the class {listing(sorted(numbers, key=str))}, which the legend "
                f"({self}) lacks. Give every number a name, {HOW}"
            )


ORUK = Legend({str(number): name for number, name in enumerate(SHARED_SEVEN)})


def read_legend(value: Pairs) -> Legend:
    """
    >>> str(read_legend("sad,calm")), str(read_legend({1: "sad", "W": "angry"}))
    ('0 sad, 1 calm', '1 sad, w angry')
    """
    if isinstance(value, str) and value == "oruk":
        return ORUK
    pairs = read_pairs(value, "--legend")
    if len({bool(code) for code, _ in pairs}) > 1 or not all(name for _, name in pairs):
        raise InputError(f"The legend is not complete. Give it {HOW}")
    names = {class_key(code) if code else str(n): name for n, (code, name) in enumerate(pairs)}
    if len(set(map(label_key, names.values()))) < len(pairs) or any(map(is_known, names)):
        raise InputError(
            "The legend must give each code a class of its own, and rename no emotion. "
            "To merge classes, use a scheme: see `tonebench list schemes`."
        )
    return Legend(names)
