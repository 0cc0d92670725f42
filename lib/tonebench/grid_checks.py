"""Refusing a grid's values before its first run, where tonebench knows what they mean."""

from collections.abc import Sequence

from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.schemes import open_scheme
from tonebench.corpora.splits import check_seed, parse_split
from tonebench.corpora.targets import read_targets
from tonebench.media.conditions import parse_condition
from tonebench.protocols.holdout import arguments
from tonebench.records import Json
from tonebench.systems.registry import check_specifications


def check_values(notebook: str, sets: Sequence[Json]) -> None:
    """Check the complete parameters of each run. No audio is decoded, and no model is loaded.

    `notebook` is as the user named it, so a file of theirs is never taken for one of ours.
    """
    checks = {"holdout": _check_holdout, "ladder": _check_ladder, "leaderboard": _check_leaderboard}
    if notebook not in checks:
        return
    for values in sets:
        check_seed(values["seed"])
    # Reading a corpus's table takes a moment, and the seed changes nothing about it.
    distinct = {repr(values | {"seed": 0}): values for values in sets}
    for values in distinct.values():
        checks[notebook](values)


def _check_holdout(values: Json) -> None:
    needs = arguments.certain_needs(check_specifications(values["systems"]))
    corpus = values["corpora"] or values["corpus"]
    arguments.parse_design(values["split"], values["seed"], len(arguments.name_sources(corpus)))
    if not values["download"]:  # which waits for its run
        arguments.read_for_holdout(
            corpus,
            values["scheme"],
            values["split"],
            False,
            needs,
            values["target"],
            values["corpus_scale"],
        )


def _check_ladder(values: Json) -> None:
    check_specifications(values["systems"])
    parse_split(values["split"], values["seed"])
    for condition in values["conditions"]:
        parse_condition(condition)
    if not values["download"]:
        load_corpus(
            values["corpus"],
            LoadOptions(split=values["split"], targets=read_targets(values["target"])),
        )


def _check_leaderboard(values: Json) -> None:
    if values["systems"]:
        check_specifications(values["systems"])
    parse_split(values["split"], values["seed"])
    open_scheme(values["scheme"])
