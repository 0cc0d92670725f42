"""A language model that is asked for a label: from the audio itself, or from a transcript."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from scipy import special

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import samples_of
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.models.chat import Chat, Reply, Request
from tonebench.records import Finding
from tonebench.systems.description import describe
from tonebench.systems.parsing import before_label, parse_label
from tonebench.systems.prompts import BUILT_IN, LABEL_FIELD, Prompt
from tonebench.systems.system import System
from tonebench.wording import count, listing

_TRAINED_ON = {"audioflamingo3": ("iemocap", "meld")}

Job = tuple[pd.DataFrame, Sequence[str], Prompt]  # clips, the classes to offer, and the wording


def answer_for(label: str) -> str:
    return f"{LABEL_FIELD} {label}"


def read_reply(reply: Reply, classes: Sequence[str]) -> dict[str, Any]:
    if reply.failure:
        return {"prediction": None, "status": "failed", "reply": None}
    if reply.log_likelihoods:
        shares = dict(zip(classes, special.softmax(reply.log_likelihoods), strict=True))
        best = max(shares, key=shares.__getitem__)
        row = {"prediction": best, "status": "ok", "reply": reply.text + answer_for(best)}
        return row | {f"p_{name}": share for name, share in shares.items()}
    label = parse_label(reply.text, classes, reply.cut_off)
    return {"prediction": label, "status": "ok" if label else "unparsed", "reply": reply.text}


@dataclass(frozen=True, eq=False)
class Asked:
    """A prompted system with its classes, its wording and any adapter settled."""

    system: "Prompted"
    chat: Chat
    classes: list[str]
    prompt: Prompt
    unseen: pd.DataFrame  # training clips that it has not learnt from

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        [replies] = self.system.ask(self.chat, [(clips, self.classes, self.prompt)])
        rows = pd.DataFrame([read_reply(reply, self.classes) for reply in replies], clips.index)
        return rows.astype({"prediction": "str", "reply": "str"})

    def predict_held_out(self) -> pd.DataFrame:
        return self.predict(self.unseen)


class Prompted(System):
    learns = False

    def __init__(
        self, name: str, chat: Chat, method: str, settings: Mapping[str, Any], exposure: str | None
    ) -> None:
        self.name, self.chat, self.method, self.settings = name, chat, method, dict(settings)
        self.prompt, self._declared = BUILT_IN[settings["prompt"]], exposure
        self._classes: list[str] = []
        self._trouble: dict[str, dict[str, Reply]] = {}  # by audio hash and request

    def check(self, checked: Audit) -> None:
        self._classes = sorted(set(checked.clips["label"]))
        if all(map(class_number, self._classes)):
            raise InputError(
                f"{checked.corpus.name} numbers its classes ({listing(self._classes)}), and "
                f"{self.name} has to be told their names. Replace the numbers with names."
            )

    def _has_heard(self, checked: Audit) -> bool:
        entry = checked.corpus.entry
        return bool(entry and entry.name in _TRAINED_ON.get(self.chat.recipe.get("family", ""), ()))

    def exposure(self, checked: Audit) -> str:
        return self._declared or ("in-distribution" if self._has_heard(checked) else "zero-shot")

    def requests(self, clips: pd.DataFrame, text: str) -> list[Request]:
        return [Request(text, 0, c.audio_hash, partial(samples_of, c)) for c in clips.itertuples()]

    def ask(self, chat: Chat, jobs: Sequence[Job]) -> list[list[Reply]]:
        """All jobs at once, so that the number of requests is known before the first."""
        work = [
            (
                replace(request, max_tokens=self.settings["tokens"] or prompt.max_tokens),
                classes,
                prompt,
            )
            for clips, classes, prompt in jobs
            for request in self.requests(clips, prompt.text(classes))
        ]
        if self.settings.get("likelihood"):
            replies = self._scored(chat, work)
        else:
            replies = chat.ask([request for request, _, _ in work], self.name)
        sounds = [sound for clips, _, _ in jobs for sound in clips["audio_hash"]]
        for sound, (request, _, _), reply in zip(sounds, work, replies, strict=True):
            if reply.failure or reply.cut_off:
                self._trouble.setdefault(sound, {})[request.key] = reply
        in_order = iter(replies)
        return [[next(in_order) for _ in range(len(clips))] for clips, _, _ in jobs]

    def _scored(self, chat: Chat, work: list[tuple[Request, Sequence[str], Prompt]]) -> list[Reply]:
        """Any fields before the label are generated, and each label is scored after them."""
        wordy = [request for request, _, prompt in work if prompt.name != "direct"]
        written = dict(zip(wordy, chat.ask(wordy, self.name), strict=True))
        starts = [
            before_label(written.get(request, Reply()).text).rstrip("* \n")
            for request, _, _ in work
        ]
        starts = [start + "\n" * bool(start) for start in starts]
        choices = [
            replace(request, max_tokens=0, choices=tuple(start + answer_for(c) for c in classes))
            for (request, classes, _), start in zip(work, starts, strict=True)
        ]
        scored = chat.ask(choices, self.name)
        return [reply._replace(text=start) for reply, start in zip(scored, starts, strict=True)]

    def prepare(self, clips: pd.DataFrame) -> None:
        if self._classes and not self.learns:
            self.ask(self.chat, [(clips, self._classes, self.prompt)])

    def fit(self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None) -> Asked:
        classes = sorted(set(clips["label"]))
        return Asked(self, self.chat, classes, self.prompt, clips.drop(columns="label"))

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        replies = [
            r for sound in set(tested["audio_hash"]) for r in self._trouble.get(sound, {}).values()
        ]

        def warn(kind: str, message: str) -> Finding:
            return Finding(kind, "warning", checked.corpus.name, f"{self.name} {message}")

        if causes := sorted(reply.failure for reply in replies if reply.failure):
            yield warn(
                "system_failed",
                f"failed {count(len(causes), 'request')}, one with {causes[0]}. A rerun "
                "makes only those.",
            )
        if cut := sum(reply.cut_off for reply in replies):
            yield warn(
                "replies_cut_off",
                f"reached its limit on tokens in {count(cut, 'reply', 'replies')}. +tokens "
                "raises it.",
            )
        if longer := int((tested["duration"] > self.chat.longest_seconds).sum()):
            yield warn(
                "clips_cut",
                f"hears only the first {self.chat.longest_seconds:g} s of {count(longer, 'clip')}.",
            )
        if self._has_heard(checked):
            yield warn(
                "trained_on_corpus",
                f"is of a family that was reportedly trained on {checked.corpus.title}.",
            )

    def provenance(self) -> dict[str, Any]:
        how = "each label's likelihood" if self.settings.get("likelihood") else "greedy decoding"
        described = {"method": f"{self.method}, with {how}", "learns": self.learns}
        return self.chat.provenance() | described | {"settings": self.settings}


class Cascade(Prompted):
    """A text model, given Whisper's transcript and, unless `+words`, a description of the voice."""

    def __init__(self, transcriber: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._transcriber = transcriber
        self._told: dict[str, str] = {}  # by audio hash

    def requests(self, clips: pd.DataFrame, text: str) -> list[Request]:
        new = clips[[sound not in self._told for sound in clips["audio_hash"]]]
        for clip, words in zip(new.itertuples(), self._transcriber.transcripts(new), strict=True):
            lines = ["You cannot hear the clip, so here is a record of it.", f'Words: "{words}"']
            if not self.settings["words"]:
                lines.append(f"Voice: {describe(samples_of(clip), words)}.")
            self._told[clip.audio_hash] = "\n".join(lines)
        return [Request(f"{self._told[sound]}\n\n{text}") for sound in clips["audio_hash"]]

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"transcriber": self._transcriber.recipe}
