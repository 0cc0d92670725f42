"""Every system's predictions: for a prompted one, with each prompt and by their ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.fitting import fit_and_predict, single_fold
from tonebench.evaluation.predictions import without_probabilities
from tonebench.models.chat import after_reasoning
from tonebench.protocols.voxemo.replies import ReplyTable
from tonebench.protocols.voxemo.samples import SampledCorpus
from tonebench.records import stack_predictions
from tonebench.systems.prompted import Prompted
from tonebench.systems.prompts import ENSEMBLE, Prompt, parse_label
from tonebench.systems.system import System
from tonebench.tables import positions

# The conditions of this benchmark's predictions. A system that takes no prompt has "none".
PROMPT_PREFIX = "prompt:"  # before a prompt's name
PROMPT_ENSEMBLE = PROMPT_PREFIX + ENSEMBLE


def predict(
    systems: Sequence[System],
    materials: Sequence[SampledCorpus],
    prompts: Sequence[Prompt],
    replies: ReplyTable | None = None,
    *,
    seed: int = 0,
) -> pd.DataFrame:
    """Predict each test clip with each system and prompt, and with the ensemble of the prompts.

    Args:
        systems: What `open_systems` returns.
        materials: What `audit` returns.
        prompts: What `read_prompts` returns.
        replies: What `read_replies` returns. They are parsed as a system's own replies are.
        seed: The seed of every fit.

    Returns:
        A row for each system, clip and prompt, with the raw `reply`. Its `condition` is such as
        `prompt:direct` or `prompt:ensemble`, or `none` for a system that takes no prompt.

    Example:
        ```python
        predictions = voxemo.predict(systems, samples, prompts, replies)
        ```
    """
    if not systems and replies is None:
        raise InputError("Name at least one system, or give replies.")
    tables: list[pd.DataFrame] = []
    if replies:
        if both := {system.name for system in systems} & set(replies.rows["system"]):
            raise InputError(f"{min(both)!r} names a system and also replies. Rename one.")
        for sample in materials:
            tables += _parse_replies(replies, sample, prompts)
    for system in systems:
        tables += _run_system(system, materials, prompts, seed)
    if not tables:
        raise InputError("None of the replies is for these prompts and test clips.")

    predictions = stack_predictions(tables)
    classes = {sample.corpus.name: sample.classes for sample in materials}
    prompted = predictions[predictions["condition"] != "none"]
    ensembles = []
    for (corpus, _), rows in prompted.groupby(["corpus", "system"], sort=False):
        if rows["condition"].nunique() > 1:
            ensembles.append(_ensemble_predictions(rows, classes[corpus]))
    return stack_predictions([predictions, *ensembles])


def _run_system(
    system: System, samples: Sequence[SampledCorpus], prompts: Sequence[Prompt], seed: int
) -> Iterator[pd.DataFrame]:
    if not isinstance(system, Prompted):
        yield from (_predict_sample(system, sample, seed) for sample in samples)
        return
    if not system.learns:  # ask everything at once, so that the requests are counted beforehand
        jobs = [(sample.clips, sample.classes, prompt) for sample in samples for prompt in prompts]
        system.ask(system.chat, jobs)
    for sample in samples:
        for prompt in prompts:
            rows = _predict_sample(system.with_prompt(prompt, sample.classes), sample, seed)
            yield rows.assign(condition=PROMPT_PREFIX + prompt.name)


def _predict_sample(system: System, sample: SampledCorpus, seed: int) -> pd.DataFrame:
    assert sample.audit
    if system.learns:
        assert sample.audit.split
        ids = frozenset(sample.clips["id"])
        folds = [replace(fold, test=fold.test & ids) for fold in sample.audit.split.folds]
        folds = [fold for fold in folds if fold.test]
    else:
        folds = single_fold(sample.clips, sample.clips)  # the fit only tells it the classes
    return fit_and_predict([system], sample.audit, folds, seed=seed).predictions


def _parse_replies(
    replies: ReplyTable, sample: SampledCorpus, prompts: Sequence[Prompt]
) -> Iterator[pd.DataFrame]:
    """Yield the predictions of each system in the table, for each prompt that it has replied to."""
    on_corpus = replies.rows[replies.rows["corpus"] == sample.corpus.name]
    classes = sample.classes
    for system, rows in on_corpus.groupby("system", sort=False):
        for prompt in prompts:
            by_id = rows[rows["prompt"] == prompt.name].set_index("id")["reply"]
            if by_id.empty:
                continue
            texts = sample.clips["id"].map(by_id)
            distinct = texts.dropna().unique()
            labels = {text: parse_label(after_reasoning(text), classes) for text in distinct}
            prediction = texts.map(labels).astype("str")
            yield sample.blank_predictions().assign(
                system=system,
                condition=PROMPT_PREFIX + prompt.name,
                exposure=rows["exposure"].iloc[0],
                prediction=prediction,
                status=np.select([texts.isna(), prediction.isna()], ["missing", "unparsed"], "ok"),
                reply=texts,
            )


def _ensemble_predictions(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Let the prompts of one system on one corpus vote."""
    by_prompt = [table.sort_values("id") for _, table in rows.groupby("condition", sort=False)]
    answers = np.column_stack([positions(table["prediction"], classes) for table in by_prompt])
    shares, winners, tied = ensemble(answers, len(classes))
    first = without_probabilities(by_prompt[0]).drop(columns="reply")
    return first.assign(
        condition=PROMPT_ENSEMBLE,
        prediction=pd.Series(np.array([*classes, None])[winners], first.index, "str"),
        status=np.where(winners < 0, "unparsed", "ok"),
        tied=np.where(tied, "true", "false"),
        **{f"p_{name}": column for name, column in zip(classes, shares.T, strict=True)},
    )


def ensemble(answers: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each clip's shares of the prompts' votes, its winning class, and whether that is tied.

    `answers` holds class numbers by clip and prompt, with -1 for a failure. A failure is a vote
    spread over all classes. A tie goes to the leader that the earliest prompt chose, and where
    every prompt failed, the winner is -1.

    >>> [part.tolist() for part in ensemble(np.array([[1, -1, 1, 0, -1]]), classes=2)]
    [[[0.4, 0.6]], [1], [False]]
    """
    votes = (answers[..., None] == np.arange(classes)).sum(axis=1)
    failures = (answers < 0).sum(axis=1, keepdims=True)
    shares = (votes + failures / classes) / answers.shape[1]
    leaders = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
    chose_a_leader = np.take_along_axis(leaders, answers, axis=1) & (answers >= 0)
    winners = answers[np.arange(len(answers)), chose_a_leader.argmax(axis=1)]
    return shares, winners, leaders.sum(axis=1) > 1
