"""The findings of a comparison: its runs' own, and why some systems are not paired."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tonebench.protocols.comparison.naming import Run
from tonebench.protocols.comparison.pairing import (
    Entry,
    Obstacle,
    Setting,
    clips_hash,
    corpus_part,
    grades_replies,
)
from tonebench.records import Finding
from tonebench.wording import count, listing

NOT_PAIRED = "not_paired"
_Group = Sequence[Entry]


def carried_findings(runs: Sequence[Run]) -> Iterator[Finding]:
    """Yield each finding of any run once. One that not all runs have starts with their names."""
    holders: dict[Finding, list[str]] = {}
    for run in runs:
        for finding in dict.fromkeys(run.record.findings):
            holders.setdefault(finding, []).append(run.name)
    for finding, names in holders.items():
        if len(names) < len(runs):
            finding = replace(finding, message=f"{_listing(names)}: {finding.message}")
        yield finding


def pairing_findings(
    runs: Sequence[Run], entries: Sequence[Entry], groups: Sequence[_Group]
) -> Iterator[Finding]:
    """Say why scores that stand side by side have no paired test."""
    yield from _check_runs(runs, entries)
    yield from _check_entries(entries)
    yield from _check_settings(entries)
    yield from _check_clips(groups)
    for group in groups:
        yield from _check_audio(group)


def _not_paired(corpus: str, subject: str, reason: str) -> Finding:
    return Finding(NOT_PAIRED, "warning", corpus, f"No paired test {subject}: {reason}")


def _listing(names: Iterable[str]) -> str:
    return listing(dict.fromkeys(f"[{name}]" for name in names), limit=4)


def _check_runs(runs: Sequence[Run], entries: Sequence[Entry]) -> Iterator[Finding]:
    """Name the runs that cannot be paired with any other."""
    classifying = {entry.run for entry in entries}
    reasons: dict[str, list[Run]] = {}
    for run in runs:
        if grades_replies(run.record):
            reason = (
                "dialogue replies are graded by models, which can differ between runs. To test "
                "a gap, give both systems' replies to one run."
            )
        elif run not in classifying:
            reason = "only scores of predicted classes are paired across runs."
        elif run.record.predictions.empty:
            reason = (
                "only aggregates were saved, and the test needs each clip's prediction. Rerun "
                "without aggregates_only."
            )
        else:
            continue
        reasons.setdefault(reason, []).append(run)
    for reason, unpaired in reasons.items():
        corpus = unpaired[0].record.scores["corpus"].iloc[0]
        yield _not_paired(corpus, f"with {_listing(run.name for run in unpaired)}", reason)


def _check_entries(entries: Sequence[Entry]) -> Iterator[Finding]:
    """Name the systems that are left out of a setting which another run has too."""
    reasons = {
        Obstacle.NO_ROWS: "the run keeps no prediction for each clip there.",
        Obstacle.OTHER_SCORE: "the stored predictions do not give the stored score.",
        Obstacle.UNRANKED: "its leaderboard found that it was run on other clips.",
    }
    runs_in: dict[Setting, set[Run]] = {}
    for entry in entries:
        runs_in.setdefault(entry.setting, set()).add(entry.run)
    left_out: dict[tuple[Obstacle, str], list[str]] = {}
    for entry in entries:
        is_reported = entry.run.record.predictions.empty
        if entry.obstacle and len(runs_in[entry.setting]) > 1 and not is_reported:
            name = f"{entry.system} on {describe_setting(entry.setting)}"
            left_out.setdefault((entry.obstacle, entry.setting.corpus), []).append(name)
    for (obstacle, corpus), names in left_out.items():
        yield _not_paired(corpus, f"for {listing(names, 3, '; ')}", reasons[obstacle])


def describe_setting(setting: Setting) -> str:
    """Such as `emodb, trained on ravdess` or `demo under noise:10`."""
    text = setting.corpus
    if setting.condition != "none":
        text += f" under {setting.condition}"
    if setting.trained_on:
        text += f", trained on {setting.trained_on}"
    return text


def _check_settings(entries: Sequence[Entry]) -> Iterator[Finding]:
    """Name the runs that have no corpus and condition in common."""
    settings_of: dict[Run, list[Setting]] = {}
    for entry in entries:
        settings_of.setdefault(entry.run, []).append(entry.setting)
    alike: dict[frozenset[Setting], list[Run]] = {}
    for run, settings in settings_of.items():
        alike.setdefault(frozenset(settings), []).append(run)

    kinds = list(alike)
    for index, later in enumerate(kinds):
        earlier = next((other for other in kinds[:index] if other.isdisjoint(later)), None)
        if earlier is None:
            continue
        sides = [alike[earlier], alike[later]]
        first, second = (_listing(run.name for run in side) for side in sides)
        reason = _how_settings_differ(settings_of[sides[0][0]], settings_of[sides[1][0]])
        corpus = settings_of[sides[1][0]][0].corpus
        yield _not_paired(corpus, f"between {first} and {second}", reason)


def _how_settings_differ(first: Sequence[Setting], second: Sequence[Setting]) -> str:
    nouns = {"corpus": "corpora", "condition": "conditions"}
    for field, noun in nouns.items():
        sides = [dict.fromkeys(getattr(s, field) for s in side) for side in (first, second)]
        if sides[0].keys().isdisjoint(sides[1]):
            names = " against ".join(listing(side, limit=3) for side in sides)
            return f"they are tested on different {noun} ({names})."
    names = " against ".join(describe_setting(side[0]) for side in (first, second))
    return f"they share no corpus under the same condition and training ({names})."


def _check_clips(groups: Sequence[_Group]) -> Iterator[Finding]:
    """Name the runs that have the same setting, but another scheme or other clips."""
    first_in: dict[Setting, _Group] = {}
    for group in groups:
        setting = group[0].setting
        earlier = first_in.setdefault(setting, group)
        if earlier is not group:
            first, second = (_listing(e.run.name for e in side) for side in (earlier, group))
            subject = f"between {first} and {second} on {describe_setting(setting)}"
            yield _not_paired(setting.corpus, subject, _how_clips_differ(earlier[0], group[0]))


def _how_clips_differ(first: Entry, second: Entry) -> str:
    if first.scheme != second.scheme:
        return f"their label schemes differ ({first.scheme} against {second.scheme})."
    both = first.rows.merge(second.rows, on="id", suffixes=("", " there"))
    if len(both) < max(len(first.rows), len(second.rows)):
        reason = (
            f"they test different clips ({len(first.rows):,} and {len(second.rows):,}, with "
            f"{len(both):,} in common)."
        )
        if len(both):
            reason += " `tonebench score --shared-clips` ranks them on those."
        return reason
    if clips_hash(first) == clips_hash(second):
        return "one has several labels a clip, and the other has one."
    column = "label" if (both["label"] != both["label there"]).any() else "group"
    differing = both["id"][both[column] != both[f"{column} there"]]
    noun = "labels" if column == "label" else "speakers or other groups"
    return f"their {noun} differ on {count(len(differing), 'clip')} ({listing(differing, 3)})."


def _check_audio(group: _Group) -> Iterator[Finding]:
    """Clips with equal ids and labels are paired even if they sound different, as when denoised."""
    name = group[0].setting.corpus
    by_hash: dict[str, list[str]] = {}
    for entry in group:
        corpus = corpus_part(entry.run.record, name)["corpus"]
        if "seconds" in corpus and corpus["clips"] == len(entry.rows):  # the hash covers the audio
            by_hash.setdefault(corpus["hash"], []).append(entry.run.name)
    if len(by_hash) > 1 and group[0].setting.condition == "none":
        first, second, *_ = map(_listing, by_hash.values())
        message = (
            f"{first} and {second} have the same ids and labels on {name}, but not the same audio "
            "or order of clips. A gap between them may come from that."
        )
        yield Finding("different_audio", "warning", name, message)
