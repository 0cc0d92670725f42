"""Line up several systems' predictions on the same clips, and in the same classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tonebench.corpora import scales
from tonebench.corpora.annotations import labels_from_flags
from tonebench.corpora.corpus import Corpus, describe, grouped_by, groups_of, relabel
from tonebench.corpora.notations import meaning_of, without_sex
from tonebench.corpora.schemes import OWN, LabelScheme, apply_scheme
from tonebench.corpora.splits import ROLES
from tonebench.corpora.targets import has_truth, ratings_of
from tonebench.errors import InputError
from tonebench.evaluation.predictions import (
    BASELINE,
    TRUE,
    classes_of,
    probability_columns,
    without_probabilities,
)
from tonebench.evaluation.scorer import binarise
from tonebench.evaluation.system_predictions import SystemPredictions
from tonebench.labels import SEPARATOR, count_labels, fold_text, label_key
from tonebench.metrics.multilabel import THRESHOLD_FOLDS, held_out_thresholds
from tonebench.protocols.leaderboard import checks
from tonebench.records import Finding, by_severity, read_exposure
from tonebench.tables import map_distinct, name_key, positions
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import count, listing, suggestion


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """A corpus and the systems that are ranked on it. It has none until they are aligned."""

    corpus: Corpus  # in the scheme's classes
    original: Corpus  # as it was loaded
    scheme: LabelScheme
    clips: pd.DataFrame  # those that are scored
    entries: list[SystemPredictions] = field(default_factory=list)  # a row for each of `clips`
    unranked: list[str] = field(default_factory=list)  # systems that are scored, but not ranked
    thresholds: list[pd.DataFrame] = field(default_factory=list)  # fitted for multilabel scores
    findings: list[Finding] = field(default_factory=list)

    def __repr__(self) -> str:
        summary = f"{self.corpus.name}: {describe(self.clips, self.corpus.multilabel)}"
        if not self.entries:
            return f"{summary}; scheme {self.scheme.name}"
        return "\n".join([summary, *(f"{f.severity}: {f.message}" for f in self.findings)])

    @cached_property
    def classes(self) -> list[str]:
        return [] if self.corpus.targets else classes_of(self.clips, self.corpus.multilabel)

    def known_classes(self, entry: SystemPredictions) -> list[str]:
        """List the classes that an aligned system ever predicts, or has a score for."""
        if self.corpus.targets:
            return []
        predicted = count_labels(entry.rows["prediction"].value_counts(), self.corpus.multilabel)
        possible = {*predicted, *map(self.scheme.class_of, entry.classes)}
        return [label for label in self.classes if label in possible]


def declare_exposures(
    entries: Sequence[SystemPredictions], declared: Pairs
) -> list[SystemPredictions]:
    """Apply SYSTEM=EXPOSURE and SYSTEM@CORPUS=EXPOSURE. A bare one is for all undeclared ones."""
    pairs = read_pairs(declared, "--exposure", plain_values=True)
    exposures = {name: read_exposure(text, "--exposure") for name, text in pairs}
    if len(exposures) < len(pairs):
        raise InputError("--exposure is given twice without a system. Write SYSTEM=EXPOSURE.")
    default = exposures.pop("", "undeclared")
    systems = list(dict.fromkeys(entry.system for entry in entries))
    full_names = [f"{entry.system}@{entry.corpus}" for entry in entries]
    for name in exposures:
        if name not in systems and name not in full_names:
            raise InputError(
                f"--exposure names {name!r}, and the systems are: {listing(systems, limit=12)}."
                + suggestion(name, systems)
            )

    updated = []
    for entry, full_name in zip(entries, full_names, strict=True):
        exposure = exposures.get(full_name) or exposures.get(entry.system)
        if not exposure:
            exposure = default if entry.exposure == "undeclared" else entry.exposure
        elif not entry.from_file and entry.exposure not in (exposure, "undeclared"):
            raise InputError(
                f"{entry.system} is {entry.exposure} on {entry.corpus}, so it is not {exposure}."
            )
        updated.append(replace(entry, exposure=exposure))
    return updated


def declare_scales(
    entries: Sequence[SystemPredictions], declared: scales.Scales, targets: Sequence[str]
) -> list[SystemPredictions]:
    """Give files their declared scales. A system that ran here has answered on the corpus's."""
    files = list(dict.fromkeys(entry.system for entry in entries if entry.from_file))
    by_system = scales.assign_scales(declared, scales.OPTION, files, targets)
    return [replace(entry, scales=by_system.get(entry.system, {})) for entry in entries]


def align_systems(
    board: Leaderboard,
    entries: Sequence[SystemPredictions],
    subset: Pairs,
    shared_clips: bool,
    seed: int,
) -> Leaderboard:
    """Return the leaderboard with these systems, each with a row for every clip that is scored."""
    checks.require_comparable(board.corpus.name, board.scheme, entries)
    board = _without_sexes(board, entries)
    corpus = board.corpus
    clips, subset_findings = _select_subset(corpus, subset)
    if not subset and not shared_clips:
        clips, subset_findings = _answered_splits(corpus, entries)
    clips, unranked, clip_findings = _choose_test_set(
        corpus.name, clips, entries, shared_clips, is_chosen=bool(subset)
    )
    board = replace(board, clips=clips, unranked=unranked)
    if not (board.classes or corpus.targets):
        raise InputError(f"None of the chosen clips of {corpus.name} has a label.")

    findings = [*corpus.findings, *subset_findings, *clip_findings]
    aligned = []
    thresholds = []
    for entry in entries:
        findings += entry.findings
        if corpus.targets:
            aligned.append(replace(entry, rows=_align_ratings(entry, corpus, clips)))
            findings += checks.check_ratings(aligned[-1], corpus)
            continue
        findings += checks.check_copied_labels(entry, board.original, board.scheme)
        rows = _reindex_to_clips(entry, clips)
        if board.scheme is not OWN:
            rows, merges = _apply_scheme(board, entry, rows)
            findings += merges
        has_only_scores = rows["prediction"].isna() & (rows["status"] == "ok")
        if has_only_scores.any():
            rows, table, finding = _apply_thresholds(board, entry.system, rows, seed)
            thresholds.append(table)
            findings.append(finding)
        entry = replace(entry, rows=rows)
        findings += checks.check_system(entry, corpus, board.classes, board.known_classes(entry))
        aligned.append(entry)
    findings += checks.check_test_set(corpus, clips, {finding.kind for finding in findings})
    findings = by_severity(dict.fromkeys(findings))
    return replace(board, entries=aligned, thresholds=thresholds, findings=findings)


# The same clips


def _select_subset(corpus: Corpus, subset: Pairs) -> tuple[pd.DataFrame, list[Finding]]:
    """Keep the clips that meet every COLUMN=VALUE. A value may be several, parted by |."""
    clips = corpus.clips
    rules = read_pairs(subset, "--subset")
    for name, wanted in rules:
        matches = [column for column in clips if name_key(column) == name_key(name)]
        if not name or not matches:
            raise InputError(
                f"--subset takes COLUMN=VALUE, and {corpus.name} has no column {name or wanted!r}. "
                f"Its columns are: {listing(clips.columns, limit=15)}."
            )
        column = matches[0]
        cells = map_distinct(clips[column].astype("str"), fold_text)
        values = wanted.split(SEPARATOR)
        for value in values:
            if not cells.eq(fold_text(value)).any():
                raise InputError(
                    f"No clip of {corpus.name} has the {column} {value!r}. "
                    f"There are: {listing(clips[column].dropna().unique(), limit=12)}."
                )
        clips = clips[cells.isin(map(fold_text, values))]
    if len(clips) == len(corpus.clips):
        return clips, []
    where = " and ".join(f"{name} is {wanted}" for name, wanted in rules)
    message = f"Only the {len(clips):,} of {len(corpus.clips):,} clips whose {where} are scored."
    if [name_key(name) for name, _ in rules] == ["split"]:
        return clips, [Finding("untested_clips", "info", corpus.name, message)]
    return clips, [Finding("not_comparable", "warning", corpus.name, message)]


def _answered_splits(
    corpus: Corpus, entries: Sequence[SystemPredictions]
) -> tuple[pd.DataFrame, list[Finding]]:
    """Leave out each split in which no file answers any clip."""
    clips = corpus.clips
    if "split" not in clips or any(entry.defines_test_set for entry in entries):
        return clips, []
    ids = pd.concat(entry.rows["id"] for entry in entries)
    is_kept = clips["split"].isin(clips["split"].take(positions(ids, clips["id"])).unique())
    if is_kept.all():
        return clips, []
    answered = sorted(clips["split"][is_kept].unique())
    every = SEPARATOR.join(sorted(clips["split"].dropna().unique()))
    message = (
        f"The predictions are only for the split {listing(answered)}, so only its "
        f"{is_kept.sum():,} of {len(clips):,} clips are scored. To count the others as wrong, "
        f"pass --subset 'split={every}'."
    )
    if all(name.casefold() in ROLES for name in answered):
        return clips[is_kept], [Finding("untested_clips", "info", corpus.name, message)]
    return clips[is_kept], [Finding("not_comparable", "warning", corpus.name, message)]


def _choose_test_set(
    corpus: str,
    clips: pd.DataFrame,
    entries: Sequence[SystemPredictions],
    shared_clips: bool,
    is_chosen: bool,
) -> tuple[pd.DataFrame, list[str], list[Finding]]:
    """Return the clips to score, the systems that cannot be ranked on them, and findings.

    Unless the user has chosen the clips, most of them must have a prediction.
    """
    has_row = {entry.system: positions(clips["id"], entry.rows["id"]) >= 0 for entry in entries}
    if shared_clips:
        kept = np.all(list(has_row.values()), axis=0)
        reason = "for which every system has a row"
    else:
        kept = _defined_test_set(clips, entries, has_row)
        reason = "on which these systems were run"
    if not has_truth(clips)[kept].any():
        raise InputError(f"{corpus} has no labelled clip {reason}.")
    findings = []
    if left_out := has_truth(clips)[~kept].sum():
        message = f"Only the {kept.sum():,} clips {reason} are scored, and {left_out:,} are not."
        findings.append(Finding("not_comparable", "warning", corpus, message))

    attempted = int((np.any(list(has_row.values()), axis=0) & kept).sum())
    labelled = has_truth(clips).to_numpy() & kept
    answered = int((np.any(list(has_row.values()), axis=0) & labelled).sum())
    if not is_chosen and 2 * answered < labelled.sum():
        raise InputError(
            f"The predictions have rows for only {answered:,} of the {labelled.sum():,} labelled "
            f"clips of {corpus}, so a score on all would say little. Score just those with "
            "--shared-clips, or name the clips that count with --subset COLUMN=VALUE."
        )
    unranked = []
    for system, present in has_row.items():
        rows = (present & kept).sum()
        if len(entries) > 1 and 2 * rows <= attempted:
            unranked.append(system)
            message = (
                f"{system} is not ranked: it has rows for {rows:,} of the "
                f"{count(attempted, 'clip')} that the systems answer, so it was probably run on "
                "another set. --shared-clips ranks all of them on the clips that they share."
            )
            findings.append(Finding("different_clips", "error", corpus, message))
    return clips[kept].reset_index(drop=True), unranked, findings


def _defined_test_set(
    clips: pd.DataFrame, entries: Sequence[SystemPredictions], has_row: dict[str, np.ndarray]
) -> np.ndarray:
    """Mark the clips of the systems that say which they were run on. All systems must agree."""
    first = next((entry.system for entry in entries if entry.defines_test_set), None)
    if first is None:
        return np.ones(len(clips), bool)
    test_set = has_row[first]
    for entry in entries:
        present = has_row[entry.system]
        differing = present != test_set if entry.defines_test_set else present & ~test_set
        if has_truth(clips)[differing].any():
            raise InputError(
                f"{first} was run on {count(int(test_set.sum()), 'clip')} of {entry.corpus} and "
                f"{entry.system} on {present.sum():,}, of which they share "
                f"{(present & test_set).sum():,}. Different clip sets are not ranked together. "
                "Score them one at a time, or all on the clips that they share, with "
                "--shared-clips (the parameter shared_clips)."
            )
    return test_set


def _reindex_to_clips(entry: SystemPredictions, clips: pd.DataFrame) -> pd.DataFrame:
    """Make a table of predictions with a row for each clip. One that has none is `missing`."""
    order = positions(clips["id"], entry.rows["id"])
    rows = entry.rows.reset_index(drop=True).reindex(order).reset_index(drop=True)
    if "label" in clips:
        answers = clips[["label"]].assign(prediction=rows["prediction"])
    else:
        ratings = ratings_of(clips)
        answers = ratings.add_prefix(TRUE).join(rows[list(ratings)])
    required = {
        "system": entry.system,
        "corpus": entry.corpus,
        "id": clips["id"],
        "condition": entry.condition,
        **answers,
        "group": groups_of(clips),
        "status": rows["status"].fillna("missing"),
    }
    optional = rows.filter(regex=f"^(fold$|confidence$|p_|{BASELINE})")
    return pd.concat([pd.DataFrame(required), optional], axis="columns")


def _align_ratings(entry: SystemPredictions, corpus: Corpus, clips: pd.DataFrame) -> pd.DataFrame:
    """Put a system's ratings on the corpus's scale, beside the mean of any training clips."""
    scales.require_corpus_scales(entry.system, entry.scales, corpus)
    rows = scales.answers_on_scale(_reindex_to_clips(entry, clips), entry.scales, corpus)
    if entry.from_file and "split" in corpus.clips:
        roles = map_distinct(corpus.clips["split"], lambda name: ROLES.get(name.casefold()))
        means = ratings_of(corpus.clips)[roles == "train"].mean().dropna()
        rows = rows.assign(**means.add_prefix(BASELINE).to_dict())
    return rows


# The same classes


def _without_sexes(board: Leaderboard, entries: Sequence[SystemPredictions]) -> Leaderboard:
    """Where one side has classes such as female_angry and another has angry, score the emotions."""
    if board.scheme is not OWN or board.corpus.targets or board.corpus.multilabel:
        return board
    sides = [list(board.corpus.class_counts)]
    sides += [[*entry.rows["prediction"].dropna().unique(), *entry.classes] for entry in entries]
    have_sexes = {all(without_sex(label) != label for label in side) for side in sides if side}
    if len(have_sexes) == 1:
        return board
    labels = [label for side in sides for label in side if without_sex(label) != label]
    targets = {label_key(label): meaning_of(without_sex(label)) for label in labels}
    scheme = LabelScheme("without-sex", "", targets, keeps_unlisted=True)
    message = (
        f"Only one side joins the speaker's sex to the emotion, as in {labels[0]}, so only the "
        "emotions are scored. To score both, write every side so."
    )
    corpus = apply_scheme(board.corpus, scheme)
    finding = Finding("classes_matched", "info", corpus.name, message)
    corpus = replace(corpus, findings=(*corpus.findings, finding))
    return replace(board, corpus=corpus, scheme=scheme, clips=corpus.clips)


def _apply_scheme(
    board: Leaderboard, entry: SystemPredictions, rows: pd.DataFrame
) -> tuple[pd.DataFrame, list[Finding]]:
    """Merge classes. A prediction outside the scheme keeps its name and score, and is wrong."""
    scheme = board.scheme
    multilabel = board.corpus.multilabel
    predicted = count_labels(rows["prediction"].value_counts(), multilabel)
    findings = []
    if merges := scheme.merges(Counter(dict.fromkeys(entry.classes, 0) | predicted)):
        message = f"The scheme {scheme.name} merged {entry.system}'s answers of {listing(merges)}."
        findings.append(Finding("label_merge", "warning", entry.corpus, message))

    columns = probability_columns(rows)
    names = {label: scheme.class_of(label) or label for label in [*predicted, *columns]}
    combine = np.maximum if multilabel else np.add  # several labels are not alternatives
    merged: dict[str, pd.Series] = {}
    for label, column in columns.items():
        target = f"p_{names[label]}"
        merged[target] = combine(merged[target], rows[column]) if target in merged else rows[column]
    prediction = relabel(rows["prediction"], names, multilabel)
    rows = without_probabilities(rows).assign(prediction=prediction, scheme=scheme.name, **merged)
    return rows, findings


def _apply_thresholds(
    board: Leaderboard, system: str, rows: pd.DataFrame, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, Finding]:
    """Turn a score for each label into a set of labels, without using a speaker's own labels.

    Returns the rows with their predictions, the thresholds by class and fold, and a finding.
    """
    corpus = board.corpus.name
    unit = grouped_by(board.clips)
    names = [name for name in probability_columns(rows) if name in board.classes]
    if not names:
        raise InputError(f"{system} scores none of the labels of {corpus}.")
    scores = rows[[f"p_{name}" for name in names]].to_numpy(float)
    group_numbers, groups = pd.factorize(rows["group"], sort=True)
    folds = np.random.RandomState(seed).permutation(len(groups))[group_numbers] % THRESHOLD_FOLDS
    if len(groups) > 1:
        thresholds = held_out_thresholds(binarise(rows["label"], names), scores, folds)
        how = f"fitted for the highest F1 on other {unit}s, in {len(thresholds)} folds"
    elif np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1:
        thresholds = np.full((1, len(names)), 0.5)
        how = f"of 0.5, as there is no other {unit}"
    else:
        raise InputError(
            f"{corpus} has one {unit}, so no threshold can be fitted for {system}. "
            "Give probabilities, or the predicted labels."
        )

    flags = (scores >= thresholds[folds]) & (scores > -np.inf)
    prediction = pd.Series(labels_from_flags(flags, names), rows.index, dtype="str")
    rows = rows.assign(prediction=prediction.where(rows["status"] == "ok"))
    table = pd.DataFrame(
        {"system": system, "class": name, "fold": fold, "threshold": threshold}
        for name, by_fold in zip(names, thresholds.T, strict=True)
        for fold, threshold in enumerate(by_fold, start=1)
    )
    message = f"{system} gives scores, which became labels through thresholds {how}."
    finding = Finding("thresholds", "info" if len(groups) > 1 else "warning", corpus, message)
    return rows, table, finding
