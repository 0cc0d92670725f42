"""Which class a number or a code stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tonebench.errors import InputError
from tonebench.labels import SHARED_SEVEN, class_key, class_number, is_known, label_key
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import listing

NO_ANSWER = "-1"
LEGEND_ADVICE = "with --legend angry,happy,... (counting from 0) or --legend 1=angry,2=happy,..."


@dataclass(frozen=True)
class Legend:
    """The class that each code stands for. An empty legend is false."""

    names: Mapping[str, str] = field(default_factory=dict)  # by the `class_key` of the code

    def __bool__(self) -> bool:
        return bool(self.names)

    def __str__(self) -> str:
        return listing((f"{code} {name}" for code, name in self.names.items()), limit=12)

    def name(self, label: str) -> str:
        """Return the class that a label stands for, or the label itself if it is not a code."""
        return self.names.get(class_key(label), label)

    def covers(self, labels: Iterable[str]) -> bool:
        """Tell whether any of the labels is one of the codes."""
        return any(class_key(label) in self.names for label in labels)

    def check(self, labels: Iterable[str], source: str) -> None:
        """Refuse a number among the labels that a legend of numbers does not explain."""
        if not any(map(class_number, self.names)):
            return
        numbers = {class_number(label) for label in labels}
        unexplained = numbers - {None, NO_ANSWER, *self.names}
        if unexplained:
            raise InputError(
                f"{source} has the class {listing(sorted(unexplained, key=str))}, which the legend "
                f"({self}) lacks. Give every number a name, {LEGEND_ADVICE}"
            )


ORUK = Legend({str(number): name for number, name in enumerate(SHARED_SEVEN)})


def read_legend(value: Pairs) -> Legend:
    """Parse --legend: classes counted from 0, CODE=CLASS pairs, or "oruk" for oruk-bench's.

    >>> str(read_legend("sad,calm")), str(read_legend({1: "sad", "W": "angry"}))
    ('0 sad, 1 calm', '1 sad, w angry')
    """
    if isinstance(value, str) and value == "oruk":
        return ORUK
    pairs = read_pairs(value, "--legend")
    codes = [code for code, _ in pairs]
    some_lack_a_code = any(codes) and not all(codes)
    if some_lack_a_code or not all(name for _, name in pairs):
        raise InputError(f"The legend is not complete. Give it {LEGEND_ADVICE}")

    names = {}
    for number, (code, name) in enumerate(pairs):
        key = class_key(code) if code else str(number)
        names[key] = name
    classes = set(map(label_key, names.values()))
    renames_an_emotion = any(map(is_known, names))
    if len(classes) < len(pairs) or renames_an_emotion:
        raise InputError(
            "The legend must give each code a class of its own, and rename no emotion. "
            "To merge classes, use a scheme: see `tonebench list schemes`."
        )
    return Legend(names)
