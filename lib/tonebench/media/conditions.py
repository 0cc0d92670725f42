"""What can be done to a clip, written as in `reverb+noise:10+codec:gsm`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from tonebench.errors import InputError
from tonebench.media import mixing, rooms
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.codecs import CODECS, through_codec
from tonebench.wording import listing, suggestion

MAX_STEPS = 10
RULES = 1  # raise this with any change that alters a condition's samples

Chance = np.random.RandomState
Sounds = Sequence[np.ndarray]


@dataclass(frozen=True)
class Step:
    kind: str
    amount: float | None = None  # decibels, seconds or kbit/s
    codec: str = ""
    folder: str = ""

    @property
    def recordings(self) -> int:
        """How many other recordings it needs, from its folder or else from other speakers."""
        return _KINDS[self.kind].talkers or int(bool(self.folder))

    @property
    def description(self) -> str:
        amount = "" if self.amount is None else f"{self.amount:g}"
        if self.codec:
            return CODECS[self.codec].title + f" at {amount} kbit/s" * bool(amount)
        kind = _KINDS[self.kind]
        phrase = kind.phrase_with_folder if self.folder else kind.phrase
        return phrase.format(amount=amount, folder=_folder_name(self.folder))

    def apply(self, samples: np.ndarray, sounds: Sounds, chance: Chance) -> np.ndarray:
        return _KINDS[self.kind].apply(self, samples, sounds, chance).astype(np.float32)


@dataclass(frozen=True)
class Condition:
    name: str
    steps: tuple[Step, ...]

    @property
    def description(self) -> str:
        return ", then ".join(step.description for step in self.steps)


def _add(step: Step, samples: np.ndarray, sounds: Sounds, chance: Chance) -> np.ndarray:
    assert step.amount is not None
    parts = [mixing.excerpt(sound, len(samples), chance) for sound in sounds]
    noise = np.sum(parts, axis=0) if parts else chance.standard_normal(len(samples))
    return mixing.within_full_scale(mixing.mix(samples, noise, step.amount))


def _reverb(step: Step, samples: np.ndarray, sounds: Sounds, chance: Chance) -> np.ndarray:
    response = sounds[0] if step.amount is None else rooms.simulated_response(step.amount, chance)
    return mixing.within_full_scale(rooms.reverberate(samples, response))


def _gain(step: Step, samples: np.ndarray, *_: object) -> np.ndarray:
    assert step.amount is not None
    return np.clip(samples * 10 ** (step.amount / 20), -1, 1)


def _crop(step: Step, samples: np.ndarray, _: Sounds, chance: Chance) -> np.ndarray:
    """A window at the clip's start would often hold only the silence before the speech."""
    assert step.amount is not None
    length, speech = round(step.amount * SAMPLE_RATE), mixing.speech_span(samples)
    first, last = sorted([speech.start, speech.stop - length])
    start = min(chance.randint(first, last + 1), len(samples) - length)
    return samples[max(start, 0) :][:length]


def _codec(step: Step, samples: np.ndarray, *_: object) -> np.ndarray:
    kilobits = None if step.amount is None else int(step.amount)
    return through_codec(samples, CODECS[step.codec], kilobits)


@dataclass(frozen=True)
class _Kind:
    usage: str
    apply: Callable[[Step, np.ndarray, Sounds, Chance], np.ndarray]
    limits: tuple[float, float] = (-30, 80)
    unit: str = "dB"
    phrase: str = ""
    phrase_with_folder: str = ""
    talkers: int = 0


_KINDS = {
    "noise": _Kind(
        "noise:DB[:FOLDER]",
        _add,
        phrase="white noise at {amount} dB",
        phrase_with_folder="recordings from “{folder}” at {amount} dB",
    ),
    "babble": _Kind(
        "babble:DB[:FOLDER]",
        _add,
        phrase="six clips of other held-out speakers at {amount} dB",
        phrase_with_folder="six recordings from “{folder}” at {amount} dB",
        talkers=6,
    ),
    "overlap": _Kind(
        "overlap:DB[:FOLDER]",
        _add,
        phrase="another held-out speaker at {amount} dB",
        phrase_with_folder="a recording from “{folder}” at {amount} dB",
        talkers=1,
    ),
    "reverb": _Kind(
        "reverb[:SECONDS|:FOLDER]",
        _reverb,
        limits=(0.05, 10),
        unit="s",
        phrase="a simulated room with an RT60 of {amount} s",
        phrase_with_folder="impulse responses from “{folder}”",
    ),
    "gain": _Kind("gain:DB", _gain, limits=(-60, 60), phrase="a gain of {amount} dB"),
    "crop": _Kind(
        "crop:SECONDS", _crop, limits=(0.05, 1800), unit="s", phrase="{amount} s of the speech"
    ),
    "codec": _Kind(f"codec:{'|'.join(CODECS)}[:RATEk]", _codec),
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_DEFAULT_ROOM = "0.5"


def parse_condition(text: str) -> Condition:
    """
    >>> parse_condition("reverb + gain:+2+codec:opus:8k").description
    'a simulated room with an RT60 of 0.5 s, then a gain of 2 dB, then Opus at 8 kbit/s'
    """
    names: list[str] = []
    steps: list[Step] = []
    for part in re.split(r"(?<!:)\+", text):
        if steps and steps[-1].folder and ":" not in part and part.strip() not in _KINDS:
            steps.pop()
            part = f"{names.pop()}+{part}"  # the plus was in the folder's name
        names.append(part.strip())
        steps.append(_parse_step(part.strip(), text))
        if len(steps) > MAX_STEPS:
            raise InputError(f"A condition has at most {MAX_STEPS} steps: {text[:80]!r}.")
    short = (
        name.removesuffix(step.folder) + _folder_name(step.folder)
        for name, step in zip(names, steps, strict=True)
    )
    return Condition("+".join(short), tuple(steps))


def _folder_name(folder: str) -> str:
    return PureWindowsPath(folder).name or folder  # it knows both kinds of slash


def _parse_step(text: str, whole: str) -> Step:
    name, _, rest = (part.strip() for part in text.partition(":"))
    if (kind := _KINDS.get(name := name.casefold())) is None:
        raise InputError(
            f"Unknown condition {whole!r}.{suggestion(name, _KINDS)} The forms are "
            f"{listing((kind.usage for kind in _KINDS.values()), limit=20)}, joined by +."
        )
    if name == "codec":
        return _parse_codec(rest.casefold(), whole)
    if name == "reverb" and re.search(r"[^\d\s.+-]", re.sub(r"(?<=\d) ?s$", "", rest)):
        return Step(name, folder=rest)
    rest = rest or (_DEFAULT_ROOM if name == "reverb" else "")
    amount, _, folder = (part.strip() for part in rest.partition(":"))
    number = re.fullmatch(rf"({_NUMBER}) ?(?:{kind.unit})?", amount.replace("−", "-"), re.I)
    if not number or (folder and not kind.phrase_with_folder):
        raise InputError(f"The condition {whole!r} is not of the form {kind.usage}.")
    least, most = kind.limits
    if not least <= float(number[1]) <= most:
        raise InputError(f"The condition {whole!r} needs {least:g} to {most:g} {kind.unit}.")
    return Step(name, float(number[1]), folder=folder)


def _parse_codec(text: str, whole: str) -> Step:
    name, _, rate = (part.strip() for part in text.partition(":"))
    if (codec := CODECS.get(name := name.replace(".", ""))) is None:
        raise InputError(
            f"Unknown codec in the condition {whole!r}.{suggestion(name, CODECS)} "
            f"The codecs are {listing(CODECS)}."
        )
    if not rate:
        return Step("codec", codec.default_kilobits, name)
    number = re.fullmatch(r"(\d{1,3})(?:k|kbps|000)", rate)
    if not number or int(number[1]) not in codec.kilobits:
        raise InputError(f"The condition {whole!r} cannot be met: {codec.title} {codec.allowed}.")
    return Step("codec", int(number[1]), name)
