"""Read Weka's ARFF, in which openSMILE writes a clip's name, its features and its class."""

import re

from tonebench.errors import InputError
from tonebench.tables.grid import MAX_COLUMNS, HeaderScore, RawTable, as_text, cells_from_rows
from tonebench.wording import first_line

_START = re.compile(r"(?:%.*|\s)*+@relation\s", re.IGNORECASE)
_NUMERIC = ("NUMERIC", "REAL", "INTEGER")


def is_arff(text: str) -> bool:
    return bool(_START.match(text))


def read_arff(text: str, source: str, header_score: HeaderScore) -> RawTable:
    """Read every attribute or, past the limit on columns, all but the features."""
    import arff

    try:
        content = arff.loads("\n".join(text.splitlines()), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        kept = [
            position
            for position, (name, kind) in enumerate(attributes)
            if len(attributes) <= MAX_COLUMNS or kind not in _NUMERIC or header_score([name])
        ]
        rows = [[attributes[position][0] for position in kept]]
        rows += ([as_text(values[position]) for position in kept] for values in content["data"])
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"{source} is not valid ARFF: {first_line(error)}") from error
    return RawTable(cells_from_rows(enumerate(rows), source))
