"""Which of a table's columns are about one class, about one rater, or a summary of the others."""

import re

from tonebench.errors import InputError
from tonebench.tables import UNNAMED, Table, name_key
from tonebench.tables.text import to_numbers
from tonebench.wording import listing

# A class's 0 or 1 is in label_sad.
INDICATOR = re.compile(r"(?:labels?|true|gold)[ _.:-]+(.+)", re.IGNORECASE)
# One class's votes are in votes_sad or sad_votes.
VOTE_COUNT = re.compile(r"votes?[ _.:-]+(.+)|(.+?)[ _.:-]+votes?", re.IGNORECASE)

# One rater's labels are in rater1 or annotator_b_emotion, but not in raters.
_ROLE = r"(?:rater|annotator|listener|evaluator|coder|judge|labell?er|vote|label)"
_RATER = re.compile(rf"{_ROLE}(?:\d+|[a-z])(?:label|emotion)?")
_PLURAL = re.compile(rf"{_ROLE}s\b|{_ROLE}s_", re.IGNORECASE)
# A name with one of these words, such as valid_votes or vote_share, is no class's.
_SUMMARY_WORDS = {
    *("total", "sum", "count", "n", "num", "number", "numberof", "nr", "all", "cast"),
    *("valid", "invalid", "missing", "skipped", "blank", "abstain"),
    *("max", "min", "maximum", "minimum", "mean", "avg", "average", "median", "std", "top", "most"),
    *("share", "ratio", "fraction", "proportion", "percent", "percentage", "pct", "rate"),
    *("majority", "plurality", "winner", "winning", "final", "consensus", "tie", "tied"),
    *("margin", "entropy", "agreement", "confidence", "weight", "id", "source"),
}


def named_columns(table: Table, names: str) -> list[str]:
    """Find the columns that a user listed, with commas or bars between them."""
    matches = {name: table.named([name]) for name in re.split("[,|]", names)}
    if absent := [name for name, columns in matches.items() if not columns]:
        raise InputError(f"{table.source} has no column {listing(map(repr, absent))}.")
    return [columns[0] for columns in matches.values()]


def columns_without_role(table: Table) -> list[str]:
    return [name for name in table.rows if name not in table.headers and name != UNNAMED]


def is_summary(name: str) -> bool:
    """Tell whether a name is that of a total, a share, a winner or the like.

    >>> is_summary("votes_maxShare"), is_summary("valid votes"), is_summary("votes_frustrated")
    (True, True, False)
    """
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return not _SUMMARY_WORDS.isdisjoint(word.casefold() for word in words)


def holds_text(table: Table, column: str) -> bool:
    _, is_text = to_numbers(table.rows[column].drop_duplicates())
    return bool(is_text.any())


def is_rater(table: Table, column: str) -> bool:
    """Tell a rater's column from a class's: `vote_1` is a class's if it holds only numbers."""
    if not _RATER.fullmatch(name_key(column)) or _PLURAL.match(column):
        return False
    could_be_class = VOTE_COUNT.fullmatch(column) or INDICATOR.fullmatch(column)
    return holds_text(table, column) or not could_be_class
