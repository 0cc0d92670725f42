"""Every system's answers: a prompted one's to each prompt, and the ensemble of those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.keys import PROMPT
from tonebench.protocols.voxemo.ensemble import ensemble
from tonebench.protocols.voxemo.material import Material
from tonebench.protocols.voxemo.replies import Replies
from tonebench.systems.predictions import Fitted, fit_folds, stacked
from tonebench.systems.prompted import Prompted
from tonebench.systems.prompts import ENSEMBLE, Prompt, parse_label
from tonebench.systems.system import System
from tonebench.tables import positions


def predict(
    systems: Sequence[System],
    materials: Sequence[Material],
    prompts: Sequence[Prompt],
    replies: Replies | None = None,
    *,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each system, clip and prompt, with the raw reply."""
    if not systems and replies is None:
        raise InputError("Name at least one system, or give replies.")
    if replies and (both := {system.name for system in systems} & set(replies.rows["system"])):
        raise InputError(f"{min(both)!r} names a system and also replies. Rename one.")
    tables = [rows for material in materials for rows in _read(replies, material, prompts)]
    for system in systems:
        if isinstance(system, Prompted) and not system.learns:
            jobs = [(m.clips, m.classes, prompt) for m in materials for prompt in prompts]
            system.ask(system.chat, jobs)
        tables += [rows for m in materials for rows in _asked(system, m, prompts, seed)]
    if not tables:
        raise InputError("None of the replies is for these prompts and test clips.")
    rows, classes = stacked(tables), {m.corpus.name: m.classes for m in materials}
    prompted = rows[rows["condition"] != "none"].groupby(["corpus", "system"], sort=False)
    joint = [
        _ensemble(own, classes[corpus])
        for (corpus, _), own in prompted
        if own["condition"].nunique() > 1
    ]
    return stacked([rows, *joint])


def _asked(
    system: System, material: Material, prompts: Sequence[Prompt], seed: int
) -> Iterator[pd.DataFrame]:
    if not isinstance(system, Prompted):
        yield _fit_and_predict(system, material, seed)
        return
    for prompt in prompts:
        rows = _fit_and_predict(system.with_prompt(prompt, material.classes), material, seed)
        yield rows.assign(condition=PROMPT + prompt.name)


def _fit_and_predict(system: System, material: Material, seed: int) -> pd.DataFrame:
    checked, clips = material.audit, material.clips
    assert checked
    if system.learns:
        assert checked.split
        sample = frozenset(clips["id"])
        folds = [replace(f, test=f.test & sample) for f in checked.split.folds if f.test & sample]
        fits = fit_folds(system, checked.clips, folds, seed)
    else:
        fits = [Fitted(system, system.fit(clips, seed), "", clips, clips)]
    return stacked(fit.predict(checked) for fit in fits)


def _read(
    replies: Replies | None, material: Material, prompts: Sequence[Prompt]
) -> Iterator[pd.DataFrame]:
    if replies is None:
        return
    own = replies.rows[replies.rows["corpus"] == material.corpus.name]
    for system, said in own.groupby("system", sort=False):
        for name in (prompt.name for prompt in prompts if prompt.name in set(said["prompt"])):
            texts = material.clips["id"].map(said[said["prompt"] == name].set_index("id")["reply"])
            labels = {text: parse_label(text, material.classes) for text in texts.dropna().unique()}
            prediction = texts.map(labels).astype("str")
            status = np.select([texts.isna(), prediction.isna()], ["missing", "unparsed"], "ok")
            fields = {
                "system": system,
                "condition": PROMPT + name,
                "exposure": said["exposure"].iloc[0],
            }
            yield material.rows().assign(
                **fields, prediction=prediction, status=status, reply=texts
            )


def _ensemble(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    by_prompt = [own.sort_values("id") for _, own in rows.groupby("condition", sort=False)]
    answers = np.column_stack([positions(own["prediction"], classes) for own in by_prompt])
    shares, chosen, tied = ensemble(answers, len(classes))
    joint = by_prompt[0].drop(columns=rows.filter(regex="^(p_|reply$)").columns)
    return joint.assign(
        condition=PROMPT + ENSEMBLE,
        prediction=pd.Series(np.array([*classes, None])[chosen], joint.index, "str"),
        status=np.where(chosen < 0, "unparsed", "ok"),
        tied=np.where(tied, "true", "false"),
        **{f"p_{name}": column for name, column in zip(classes, shares.T, strict=True)},
    )
