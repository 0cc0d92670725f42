"""Write the synthetic demo corpus: `python data/demo/generate.py [FOLDER]`. Needs espeak-ng.

Each voice says each sentence in four styles. A voice has habits of its own, and each take has a
strength and some chance variation, so the styles overlap as acted ones do.

`demo-phone` is a second corpus: other voices and words, in the telephone band, and without sad.
`dialogues` holds eight questions, and the spoken replies of two simulated assistants.
`faces` holds six short dialogues between drawn faces, and the replies of three simulated systems.

The votes, ratings, prediction files and log are simulated: each comes from a noisy view of the
settings of a delivery, and no listener or model has heard it.
"""

import csv
import io
import subprocess
import sys
import zlib
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import soundfile
import soxr
from cartoon import write_talking_face

RATE = 16_000

VOICES = {  # espeak-ng's accent and variant
    "v01": ("en-us+m1", "male"),
    "v02": ("en-us+f1", "female"),
    "v03": ("en-gb+m2", "male"),
    "v04": ("en-gb+f2", "female"),
    "v05": ("en-gb-scotland+m3", "male"),
    "v06": ("en-us+f3", "female"),
    "v07": ("en-029+m4", "male"),
    "v08": ("en-gb-x-rp+f4", "female"),
    "v09": ("en-us+m7", "male"),
    "v10": ("en-gb+f5", "female"),
}
SENTENCES = (
    "The train leaves at nine.",
    "I found your keys today.",
    "We can talk after lunch.",
    "She moved the blue chair.",
    "It rained all morning.",
    "They changed the plan again.",
)
PHONE_VOICES = {
    "p01": ("en-us+m5", "male"),
    "p02": ("en-gb-scotland+f1", "female"),
    "p03": ("en-gb-x-rp+m6", "male"),
    "p04": ("en-029+f3", "female"),
    "p05": ("en-gb+m8", "male"),
}
PHONE_SENTENCES = ("My order has not come.", "Please call me back.", "That is the right address.")
#                 pitch, pitch range, words a minute, level in dB, brightness
NEUTRAL = np.array([50.0, 50.0, 170.0, -26.0, 0.0])
STYLES = {
    "neutral": np.zeros(5),
    "happy": np.array([22.0, 40.0, 18.0, 3.0, 0.15]),
    "sad": np.array([-14.0, -30.0, -38.0, -5.0, -0.45]),
    "angry": np.array([5.0, 18.0, 32.0, 7.0, 0.65]),
}
VARIATION = np.array([5.0, 9.0, 9.0, 1.8, 0.13])
PITCHES = {"low": -25, "normal": 0, "high": 25}
EXCHANGES = (
    ("What is the capital of France?", "The capital of France is Paris.", "neutral", "normal"),
    ("I passed my driving test!", "That is wonderful news, well done.", "happy", "high"),
    ("My old dog died last night.", "I am so sorry for your loss.", "sad", "low"),
    ("Someone stole my bicycle again.", "That is not fair, call the police.", "angry", "normal"),
    ("How many days are in a week?", "There are seven days in a week.", "neutral", "normal"),
    ("We are having a baby!", "I am so happy for you both.", "happy", "high"),
    ("I did not get the job.", "That is hard, and I am sorry.", "sad", "low"),
    ("The shop charged me twice.", "They must give your money back.", "angry", "normal"),
)
ACTORS = {"a": "en-us+m1", "b": "en-us+f3", "c": "en-gb+m3"}
SCRIPTS = (  # a question, then each true reply with its emotion and a looser wording of it
    (
        "Did you see the match?",
        "Yes, our team won at last!",
        "happy",
        "Yes, our team won the match!",
    ),
    ("Who scored?", "The new player scored twice.", "neutral", "The new player scored both goals."),
    ("How is your cat?", "She has been ill all week.", "sad", "She was ill this week."),
    ("What did the vet say?", "He did not even call me back.", "angry", "He never called me back."),
    (
        "Do you like this city?",
        "I love the parks and the river.",
        "happy",
        "I love the river here.",
    ),
    ("When did you move?", "We moved here three years ago.", "neutral", "We came three years ago."),
    ("Was the train late?", "It was late again, as always.", "angry", "It is always late again."),
    ("Did you miss the show?", "We missed the whole first half.", "sad", "We missed half of it."),
    ("What are you reading?", "A long book about the sea.", "neutral", "A book about the sea."),
    ("Is it good?", "It is the best I have read!", "happy", "It is the best book ever!"),
    ("Where is your brother?", "He has gone to live abroad.", "sad", "He went to live abroad."),
    ("Does he write?", "He never answers my letters.", "angry", "He never answers me."),
)
LISTENERS = 7
RATERS = 3
RATINGS = {  # how far one step of VARIATION in each setting moves a rating from 1 to 7
    "arousal": np.array([0.08, 0.08, 0.1, 0.12, 0.05]),
    "valence": np.array([0.3, 0.22, 0.0, -0.1, -0.25]),
}
LOG_WEEKS, CHANGED_FROM_WEEK, CALLS_A_DAY = 10, 8, 8
SIMULATED = {  # the styles that it knows, its noise, and whether it gives probabilities
    "simulated-careful": (list(STYLES), 1.0, True),
    "simulated-three-class": (["neutral", "sad", "angry"], 1.5, False),
}


def random_for(name: str) -> np.random.RandomState:
    """Seeded by name, so that adding a voice or a sentence changes no other clip."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def speak(voice: str, text: str, delivery: np.ndarray, chance: np.random.RandomState) -> np.ndarray:
    pitch, pitch_range, speed, level, brightness = delivery
    markup = f'<prosody range="{np.clip(pitch_range, 1, 99):.0f}">{text}</prosody>'
    options = ["-v", voice, "-p", f"{np.clip(pitch, 0, 99):.0f}", "-s", f"{speed:.0f}", "-a", "60"]
    command = ["espeak-ng", "-m", "-z", "--stdout", *options, markup]
    wav = subprocess.run(command, check=True, capture_output=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav))
    samples = np.pad(np.trim_zeros(soxr.resample(samples, rate, RATE).round(4)), RATE // 20)
    samples = np.convolve(samples, [1, -np.clip(brightness, -0.95, 0.95)], mode="same")
    samples *= 10 ** (level / 20) / samples.std()
    return np.tanh(samples + chance.normal(0, 10 ** (-58 / 20), len(samples)))


def impression(delivery: np.ndarray, styles: list[str], noise: float, seed: str) -> np.ndarray:
    """How likely each style seems to someone who misjudges the delivery by that much."""
    heard = random_for(seed).normal(delivery - NEUTRAL, noise * VARIATION)
    distances = np.array([np.sum(((heard - STYLES[style]) / VARIATION) ** 2) for style in styles])
    likelihoods = np.exp((distances.min() - distances) / (2 * (2 + noise**2)))
    return likelihoods / likelihoods.sum()


def votes(clip: str, delivery: np.ndarray) -> list[int]:
    choices = [
        impression(delivery, list(STYLES), 2, f"{clip} {n}").argmax() for n in range(LISTENERS)
    ]
    return np.bincount(choices, minlength=len(STYLES)).tolist()


def ratings(clip: str, delivery: np.ndarray) -> list[str]:
    """Each target's mean rating, and then each rater's own."""
    cells = []
    for target, weights in RATINGS.items():
        felt = 4 + weights @ ((delivery - NEUTRAL) / VARIATION)
        given = random_for(f"{clip} {target}").normal(felt, 0.7, RATERS).round().clip(1, 7)
        cells += [f"{given.mean():.3f}", *(f"{rating:.0f}" for rating in given)]
    return cells


def simulated_predictions(name: str, deliveries: dict[str, np.ndarray]) -> list[list[str]]:
    styles, noise, has_probabilities = SIMULATED[name]
    rows = [["id", "prediction", *(f"p_{style}" for style in styles)]]
    for clip, delivery in deliveries.items():
        shares = impression(delivery, styles, noise, f"{clip} {name}")
        rows.append([clip, styles[shares.argmax()], *(f"{share:.4g}" for share in shares)])
    return rows if has_probabilities else [row[:2] for row in rows]


def write_table(path: Path, rows: list[list[str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def simulated_log() -> list[list[str]]:
    """Calls of three clips, half of them checked. In the last weeks all deliveries seem sharper."""
    rows, styles = (
        [["date", "speaker", "prediction", "confidence", "label", "synthetic"]],
        [*STYLES],
    )
    for day in range(7 * LOG_WEEKS):
        bias = STYLES["angry"] * 0.7 * (day >= 7 * CHANGED_FROM_WEEK)
        for caller in (f"c{day:02}{number}" for number in range(CALLS_A_DAY)):
            chance = random_for(caller)
            habit, is_checked = chance.normal(NEUTRAL + bias, VARIATION), chance.rand() < 0.5
            for turn, style in enumerate(chance.choice(styles, 3, p=[0.6, 0.15, 0.15, 0.1])):
                shares = impression(habit + STYLES[style], styles, 1.5, f"{caller} {turn}")
                answer = [styles[shares.argmax()], f"{shares.max():.2f}", style * is_checked]
                rows.append([str(date(2026, 1, 5) + timedelta(day)), caller, *answer, "1"])
    return rows


def write_corpus(
    folder: Path,
    voices: dict[str, tuple[str, str]],
    styles: list[str],
    sentences: tuple[str, ...],
    rate: int,
) -> dict[str, np.ndarray]:
    """The clips and their table. Returns each clip's delivery."""
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    rows = [["id", "path", "label", "speaker", "sex", "language", "text", "synthetic"]]
    rows[0] += [f"votes_{style}" for style in STYLES]
    for target in RATINGS:
        rows[0] += [target, *(f"{target}_{rater + 1}" for rater in range(RATERS))]
    deliveries = {}
    for speaker, (voice, sex) in voices.items():
        habit = random_for(speaker).normal(0, VARIATION)
        for style in styles:
            for number, text in enumerate(sentences, start=1):
                clip = f"{speaker}_{style}_{number}"
                chance = random_for(clip)
                delivery = NEUTRAL + habit + chance.uniform(0.5, 1.3) * STYLES[style]
                deliveries[clip] = chance.normal(delivery, VARIATION)
                samples = speak(voice, text, deliveries[clip], chance)
                samples = samples if rate == RATE else soxr.resample(samples, RATE, rate)
                path = f"audio/{clip}.opus"
                soundfile.write(
                    folder / path, samples, rate, "OPUS", format="OGG", compression_level=0.955
                )
                rows.append([clip, path, style, speaker, sex, "English", text, "true"])
                rows[-1] += map(str, votes(clip, deliveries[clip]))
                rows[-1] += ratings(clip, deliveries[clip])
    write_table(folder / "clips.csv", rows)
    return deliveries


def write_dialogues(folder: Path) -> None:
    """One simulated assistant speaks as it means to. The other mishears, and speaks flatly."""
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    references = [["id", "question", "text", "emotion", "pitch", "language", "synthetic"]]
    replies = [
        ["id", "system", "heard", "text", "text_from_text", "emotion", "pitch", "voice", "audio"]
    ]
    for number, (question, answer, emotion, pitch) in enumerate(EXCHANGES):
        references.append(
            [item := f"q{number + 1}", question, answer, emotion, pitch, "English", "true"]
        )
        for system, is_careful in (("simulated-careful", True), ("simulated-hasty", False)):
            heard, text = EXCHANGES[number if is_careful or number % 3 else number - 1][:2]
            delivery = NEUTRAL + is_careful * STYLES[emotion]
            delivery[0] = NEUTRAL[0] + is_careful * PITCHES[pitch]
            path, samples = (
                f"audio/{system}-{item}.opus",
                speak("en-us", text, delivery, random_for(item)),
            )
            soundfile.write(
                folder / path, samples, RATE, "OPUS", format="OGG", compression_level=0.93
            )
            replies.append([item, system, heard, text, answer, emotion, pitch, "en-us", path])
    write_table(folder / "demo-dialogues.csv", references)
    write_table(folder / "replies.csv", replies)


def write_faces(folder: Path) -> None:
    """One system is close to the truth, one is flat, blurred and late, and one is dull."""
    (folder / "video").mkdir(parents=True, exist_ok=True)
    references = [["id", "dialogue", "speaker", "question", "text", "emotion", "video"]]
    references[0] += ["language", "synthetic"]
    replies = [["id", "system", "text", "video"]]
    for number, (question, text, emotion, loosely) in enumerate(SCRIPTS):
        dialogue, actor = f"d{number // 2 + 1}", [*ACTORS][number // 2 % len(ACTORS)]
        turn, styled = f"{dialogue}_{number % 2 + 1}", NEUTRAL + STYLES[emotion]
        for side, words, voice, delivery, blur, late in (
            ("real", text, ACTORS[actor], styled, 0, 0),
            ("simulated-close", loosely, ACTORS[actor], styled, 0, 0),
            ("simulated-lagging", loosely, "en-us+m7", NEUTRAL, 2, 0.2),
        ):
            path, chance = f"video/{side}-{turn}.mkv", random_for(side + turn)
            samples = speak(voice, words, delivery, chance)
            write_talking_face(folder / path, samples, random_for(actor), chance, blur, late)
            if side == "real":
                references.append(
                    [turn, dialogue, actor, question, text, emotion, path, "English", "true"]
                )
            else:
                replies.append([turn, side, "", path])
        replies.append([turn, "simulated-dull", "I don't know.", ""])
    write_table(folder / "demo-faces.csv", references)
    write_table(folder / "replies.csv", replies)


def generate(folder: Path) -> None:
    deliveries = write_corpus(folder, VOICES, list(STYLES), SENTENCES, RATE)
    for name in SIMULATED:
        write_table(folder / "predictions" / f"{name}.csv", simulated_predictions(name, deliveries))
    on_the_phone = [style for style in STYLES if style != "sad"]
    write_corpus(folder / "demo-phone", PHONE_VOICES, on_the_phone, PHONE_SENTENCES, 8000)
    write_table(folder / "simulated-log.csv", simulated_log())
    write_dialogues(folder / "dialogues")
    write_faces(folder / "faces")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
