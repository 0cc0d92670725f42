"""How much data is enough: speakers to train on, and speakers to test on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING

import pandas as pd

from tonebench.comparing import RunSource, open_run
from tonebench.corpora import splits
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import CorpusSource
from tonebench.errors import InputError
from tonebench.evaluation import power
from tonebench.evaluation.predictions import classes_of
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics.classification import HEADLINE
from tonebench.protocols import holdout
from tonebench.protocols.comparison.naming import Run
from tonebench.protocols.comparison.pairing import Entry, group_by_clips, list_entries
from tonebench.protocols.holdout import arguments
from tonebench.protocols.learning_curve import nested_folds, run_curve
from tonebench.protocols.learning_curve.figure import curve_scores, draw_curve
from tonebench.records import Json
from tonebench.report.folder import RUN_FOLDER
from tonebench.report.parameters import as_bool, as_int, as_text
from tonebench.result import Result
from tonebench.systems.registry import Systems, check_specifications
from tonebench.wording import count, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PathLike = str | os.PathLike[str]


def learning_curve(
    corpus: CorpusSource,
    systems: Systems,
    *,
    sizes: Iterable[int] | None = None,
    split: _PathLike = splits.DEFAULT,
    seed: int = 0,
    skip_unreadable: bool = False,
    aggregates_only: bool = False,
    out: _PathLike | None = None,
) -> Result:
    """Train systems on more and more speakers, and test each size on the same held-out clips.

    Args:
        corpus: A name, a folder, a table's file, or a DataFrame. It must name its speakers.
        systems: Systems that learn, as for `evaluate`.
        sizes: The numbers of training speakers in each fold. A larger set holds every smaller one.
            By default 2, 4, 8 and so on, and as many as every fold has.
        split: `speakers:K`, `speakers:all`, `column`, `emobox`, or an EmoBox folder.
        seed: The seed of the folds, of the order of speakers, and of every fit.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.
        aggregates_only: Whether to keep per-clip rows out of what is saved.
        out: A folder to save the run in. Without one, nothing is saved.

    Returns:
        A result whose scores have a `condition` such as `train_speakers:4`. Its `comparisons` test
        the largest size against each other one.

    Example:
        >>> curve = learning_curve("demo", "acoustic", sizes=[2, 8])
        >>> curve.scores.query("metric == 'uar'")[["condition", "n"]].to_numpy().tolist()
        [['train_speakers:2', 240], ['train_speakers:8', 240]]
    """
    split = as_text("split", split)
    seed = as_int("seed", seed)
    skip_unreadable = as_bool("skip_unreadable", skip_unreadable)
    chosen = None if sizes is None else _read_sizes(sizes)
    parameters = {
        "corpus": corpus,
        "systems": systems,
        "sizes": chosen,
        "split": split,
        "seed": seed,
        "skip_unreadable": skip_unreadable,
        "aggregates_only": as_bool("aggregates_only", aggregates_only),
    }
    if splits.parse_split(split, seed).kind == "random":
        raise InputError(f"The split {split} tests on the training speakers. Use speakers:K.")
    if out is not None:
        RUN_FOLDER.check(out)
    needs = arguments.certain_needs(check_specifications(systems))
    data, *others = arguments.read_for_holdout(corpus, "own", split, download=False, needs=needs)
    if others:
        raise InputError("A learning curve is of one corpus. Make one for each.")
    data.require_one_label()
    _require_speakers(data, chosen)
    opened = holdout.open_systems(systems)
    if fixed := [system.name for system in opened if not system.learns]:
        raise InputError(f"Only a system that is trained here has a curve, not {listing(fixed)}.")

    audit = holdout.audit(data, split, seed=seed, skip_unreadable=skip_unreadable, systems=opened)
    folds = nested_folds(audit, chosen, seed)
    result = Result(run_curve(opened, audit, folds, seed, parameters))
    if out is not None:
        result.save(out)
    return result


def _read_sizes(sizes: object) -> list[int]:
    listed = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else []
    numbers = sorted({as_int("sizes", size) for size in listed})
    if len(numbers) < 2 or numbers[0] < 1:
        raise InputError("sizes lists two or more numbers of training speakers, as in [2, 4, 8].")
    return numbers


def _require_speakers(corpus: Corpus, sizes: Sequence[int] | None) -> None:
    if "speaker" not in corpus.clips:
        raise InputError(f"{corpus.name} has no speaker column, which a learning curve needs.")
    speakers = corpus.clips["speaker"].nunique()
    largest = max(sizes or [2])
    if largest >= speakers:
        raise InputError(
            f"{corpus.name} has {count(speakers, 'speaker')}, too few to train on {largest} and "
            "test on others."
        )


def plot_learning_curve(
    curve: RunSource, metric: str = "uar", *, ax: "Axes | None" = None
) -> "Axes":
    """Draw each system's score against its number of training speakers, with 95% intervals.

    Args:
        curve: What `tonebench.learning_curve` returns, or the folder that it was saved in.
        metric: Any overall metric among its scores.
        ax: The Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes.

    Example:
        ```python
        ax = tonebench.plot.learning_curve(tonebench.learning_curve("demo", "acoustic"))
        ax.figure.savefig("curve.pdf")
        ```
    """
    from matplotlib import pyplot

    scores = curve_scores(open_run(curve, "The curve")._record, metric)
    if ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    if not isinstance(ax, pyplot.Axes):
        raise InputError(f"ax is one matplotlib Axes, and not a {type(ax).__name__}.")
    draw_curve(ax, scores)
    return ax


def speakers_needed(
    result: RunSource,
    gap: float | Iterable[float],
    *,
    metric: str = "uar",
    tests: int | None = None,
) -> pd.DataFrame:
    """Estimate how many test speakers would find a true gap four times in five, at p < 0.05.

    The result serves as a pilot: new speakers are taken to have as many clips as its own, and to
    vary as much in the gap between each pair of its systems. A lone system is set against a rival
    that varies as much as it does, and independently, which usually asks for more speakers.

    Args:
        result: A result with predictions, or its folder.
        gap: The true difference as a fraction, such as 0.03 for three points; or several.
        metric: `uar`, `accuracy` or `macro_f1`.
        tests: How many comparisons the study will correct for. By default, the result's pairs.

    Returns:
        A row for each pair and gap, with the pilot's `groups` and the number `needed`. `low` and
        `high` are its 95% limits, from how little a pilot says about the spread between speakers.
        Where `grouped_by` is not `speaker`, the numbers count dialogues or clips. They are missing
        if the two systems never differ, or if over a million would be needed.

    Example:
        ```python
        result = tonebench.evaluate("demo", ["acoustic", "probe:openai/whisper-tiny"])
        tonebench.speakers_needed(result, gap=[0.02, 0.05])
        ```
    """
    gaps = _read_gaps(gap)
    if metric not in HEADLINE:
        raise InputError(f"Gaps are tested in {listing(HEADLINE)}, not in {metric!r}.")
    tests = None if tests is None else as_int("tests", tests)
    if tests is not None and tests < 1:
        raise InputError(f"tests must be at least 1, not {tests}.")

    record = open_run(result, "The result")._record
    entries = [entry for entry in list_entries([Run(record)]) if not entry.multilabel]
    groups = [group for group in group_by_clips(entries) if group[0].score["groups"] > 1]
    if not groups:
        raise InputError(
            "This needs each clip's predicted class, with one label a clip, for two speakers or "
            "more. Dialogue runs, and runs saved with aggregates_only, have no such rows."
        )
    table = pd.DataFrame(row for group in groups for row in _needed(group, gaps, metric, tests))
    return table.astype(dict.fromkeys(("needed", "low", "high"), "Int64"))


def _read_gaps(gap: object) -> list[float]:
    values = list(gap) if isinstance(gap, Iterable) and not isinstance(gap, str) else [gap]
    gaps = [float(value) for value in values if isinstance(value, Real)]
    if not values or len(gaps) < len(values) or not all(0 < value < 1 for value in gaps):
        raise InputError(f"A gap lies between 0 and 1, as 0.03 for three points, not {gap!r:.60}.")
    return gaps


def _needed(
    group: Sequence[Entry], gaps: Sequence[float], metric: str, tests: int | None
) -> Iterator[Json]:
    """Yield the rows for one set of clips."""
    classes = classes_of(group[0].rows)
    scorers = {entry.system: Scorer(entry.rows, classes) for entry in group}
    pairs: list[tuple[Entry, Entry | None]] = [*combinations(group, 2)] or [(group[0], None)]
    tests = tests or len(pairs)
    for first, second in pairs:
        rival = scorers[second.system] if second else None
        pilot = power.measure_pilot(scorers[first.system], rival, metric)
        pilots = dict(
            zip(("needed", "low", "high"), (pilot, *power.pilot_limits(pilot)), strict=True)
        )
        for gap in gaps:
            yield {
                "system": first.system,
                "versus": second.system if second else None,
                **first.setting._asdict(),
                "metric": metric,
                "gap": gap,
                "tests": tests,
                "grouped_by": first.score["grouped_by"],
                "groups": first.score["groups"],
                **{name: power.groups_needed(each, gap, tests) for name, each in pilots.items()},
            }
