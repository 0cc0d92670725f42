"""Ways to degrade a clip, written as steps such as `reverb+noise:10+codec:gsm`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
from numpy.random import RandomState

from tonebench.errors import InputError
from tonebench.media import mixing
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.codecs import CODECS, apply_codec
from tonebench.media.speech import speech_mask
from tonebench.wording import listing, suggestion

MAX_STEPS = 10
RULES = 1  # raise this with any change that alters a condition's samples

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_DEFAULT_RT60 = "0.5"

Recordings = Sequence[np.ndarray]


@dataclass(frozen=True)
class Step:
    """One thing that is done to a clip, such as `noise:10`."""

    kind: str
    amount: float | None = None  # decibels, seconds or kbit/s
    codec: str = ""
    folder: str = ""  # of recordings to add, or of impulse responses

    @property
    def recordings(self) -> int:
        """How many other recordings it needs, from its folder or else from other speakers."""
        if talkers := _KINDS[self.kind].talkers:
            return talkers
        return 1 if self.folder else 0

    @property
    def description(self) -> str:
        amount = "" if self.amount is None else f"{self.amount:g}"
        if self.codec:
            title = CODECS[self.codec].title
            return f"{title} at {amount} kbit/s" if amount else title
        kind = _KINDS[self.kind]
        phrase = kind.phrase_with_folder if self.folder else kind.phrase
        return phrase.format(amount=amount, folder=_folder_name(self.folder))

    def apply(self, samples: np.ndarray, recordings: Recordings, rng: RandomState) -> np.ndarray:
        """Degrade a clip, given as many other recordings as the step needs."""
        return _KINDS[self.kind].apply(self, samples, recordings, rng).astype(np.float32)


@dataclass(frozen=True)
class Condition:
    """Steps that are applied in order."""

    name: str
    steps: tuple[Step, ...]

    @property
    def description(self) -> str:
        return ", then ".join(step.description for step in self.steps)


def _noise(step: Step, samples: np.ndarray, recordings: Recordings, rng: RandomState) -> np.ndarray:
    """Add the sum of the recordings, or white noise if there are none."""
    assert step.amount is not None
    excerpts = [mixing.random_excerpt(recording, len(samples), rng) for recording in recordings]
    noise = np.sum(excerpts, axis=0) if excerpts else rng.standard_normal(len(samples))
    return mixing.avoid_clipping(mixing.add_noise(samples, noise, step.amount))


def _reverb(
    step: Step, samples: np.ndarray, recordings: Recordings, rng: RandomState
) -> np.ndarray:
    """Apply a recorded impulse response, or a simulated one if the step gives an RT60."""
    response = recordings[0] if step.amount is None else mixing.simulate_room(step.amount, rng)
    return mixing.avoid_clipping(mixing.reverberate(samples, response))


def _gain(step: Step, samples: np.ndarray, _: Recordings, rng: RandomState) -> np.ndarray:
    assert step.amount is not None
    return np.clip(samples * 10 ** (step.amount / 20), -1, 1)


def _crop(step: Step, samples: np.ndarray, _: Recordings, rng: RandomState) -> np.ndarray:
    """Keep a random window on the speech. One at the clip's start would often be all silence."""
    assert step.amount is not None
    length = round(step.amount * SAMPLE_RATE)
    speech = np.flatnonzero(speech_mask(samples))
    # The window lies within the speech, or around it if the speech is the shorter.
    earliest, latest = sorted([speech[0], speech[-1] + 1 - length])
    start = min(rng.randint(earliest, latest + 1), len(samples) - length)
    start = max(start, 0)
    return samples[start : start + length]


def _codec(step: Step, samples: np.ndarray, _: Recordings, rng: RandomState) -> np.ndarray:
    kbps = None if step.amount is None else int(step.amount)
    return apply_codec(samples, CODECS[step.codec], kbps)


@dataclass(frozen=True)
class _StepKind:
    """How one kind of step is written, applied and described."""

    usage: str
    apply: Callable[[Step, np.ndarray, Recordings, RandomState], np.ndarray]
    limits: tuple[float, float] = (-30, 80)  # of the amount
    unit: str = "dB"
    phrase: str = ""
    phrase_with_folder: str = ""  # empty if it takes no folder
    talkers: int = 0  # how many clips of other speakers it adds


_KINDS = {
    "noise": _StepKind(
        "noise:DB[:FOLDER]",
        _noise,
        phrase="white noise at {amount} dB",
        phrase_with_folder="recordings from “{folder}” at {amount} dB",
    ),
    "babble": _StepKind(
        "babble:DB[:FOLDER]",
        _noise,
        phrase="six clips of other held-out speakers at {amount} dB",
        phrase_with_folder="six recordings from “{folder}” at {amount} dB",
        talkers=6,
    ),
    "overlap": _StepKind(
        "overlap:DB[:FOLDER]",
        _noise,
        phrase="another held-out speaker at {amount} dB",
        phrase_with_folder="a recording from “{folder}” at {amount} dB",
        talkers=1,
    ),
    "reverb": _StepKind(
        "reverb[:SECONDS|:FOLDER]",
        _reverb,
        limits=(0.05, 10),
        unit="s",
        phrase="a simulated room with an RT60 of {amount} s",
        phrase_with_folder="impulse responses from “{folder}”",
    ),
    "gain": _StepKind("gain:DB", _gain, limits=(-60, 60), phrase="a gain of {amount} dB"),
    "crop": _StepKind(
        "crop:SECONDS", _crop, limits=(0.05, 1800), unit="s", phrase="{amount} s of the speech"
    ),
    "codec": _StepKind(f"codec:{'|'.join(CODECS)}[:RATEk]", _codec),
}


def parse_condition(condition: str) -> Condition:
    """Read steps that are joined by +. The condition's name leaves out the paths of folders.

    >>> parse_condition("reverb + gain:+2+codec:opus:8k").description
    'a simulated room with an RT60 of 0.5 s, then a gain of 2 dB, then Opus at 8 kbit/s'
    """
    texts: list[str] = []
    steps: list[Step] = []
    for text in re.split(r"(?<!:)\+", condition):  # a plus after a colon is a number's sign
        looks_like_a_step = ":" in text or text.strip() in _KINDS
        if steps and steps[-1].folder and not looks_like_a_step:
            steps.pop()
            text = f"{texts.pop()}+{text}"  # the plus was in the folder's name
        texts.append(text.strip())
        steps.append(_parse_step(text.strip(), condition))
        if len(steps) > MAX_STEPS:
            raise InputError(f"A condition has at most {MAX_STEPS} steps: {condition[:80]!r}.")
    name = "+".join(
        text.removesuffix(step.folder) + _folder_name(step.folder)
        for text, step in zip(texts, steps, strict=True)
    )
    return Condition(name, tuple(steps))


def _folder_name(folder: str) -> str:
    return PureWindowsPath(folder).name or folder  # it knows both kinds of slash


def _split_at_colon(text: str) -> tuple[str, str]:
    before, _, after = text.partition(":")
    return before.strip(), after.strip()


def _parse_step(text: str, condition: str) -> Step:
    """Read one step. Messages quote the whole `condition`."""
    name, arguments = _split_at_colon(text)
    name = name.casefold()
    if name not in _KINDS:
        raise InputError(
            f"Unknown condition {condition!r}.{suggestion(name, _KINDS)} The forms are "
            f"{listing((kind.usage for kind in _KINDS.values()), limit=20)}, joined by +."
        )
    if name == "codec":
        return _parse_codec(arguments.casefold(), condition)
    if name == "reverb":
        without_unit = re.sub(r"(?<=\d) ?s$", "", arguments)
        if re.search(r"[^\d\s.+-]", without_unit):  # no number, so a folder
            return Step(name, folder=arguments)
        arguments = arguments or _DEFAULT_RT60

    kind = _KINDS[name]
    amount_text, folder = _split_at_colon(arguments)
    pattern = rf"({_NUMBER}) ?(?:{kind.unit})?"
    match = re.fullmatch(pattern, amount_text.replace("−", "-"), re.IGNORECASE)
    if not match or (folder and not kind.phrase_with_folder):
        raise InputError(f"The condition {condition!r} is not of the form {kind.usage}.")
    amount = float(match[1])
    low, high = kind.limits
    if not low <= amount <= high:
        raise InputError(f"The condition {condition!r} needs {low:g} to {high:g} {kind.unit}.")
    return Step(name, amount, folder=folder)


def _parse_codec(arguments: str, condition: str) -> Step:
    """Read a codec's name and any bit rate, such as `opus:8k`."""
    name, bit_rate = _split_at_colon(arguments)
    name = name.replace(".", "")
    if name not in CODECS:
        raise InputError(
            f"Unknown codec in the condition {condition!r}.{suggestion(name, CODECS)} "
            f"The codecs are {listing(CODECS)}."
        )
    codec = CODECS[name]
    if not bit_rate:
        return Step("codec", codec.default_kbps, name)
    match = re.fullmatch(r"(\d{1,3})(?:k|kbps|000)", bit_rate)
    if not match or int(match[1]) not in codec.allowed_kbps:
        raise InputError(
            f"The condition {condition!r} cannot be met: {codec.title} {codec.kbps_rule}."
        )
    return Step("codec", int(match[1]), name)
