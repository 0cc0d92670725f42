"""How often the intervals of the measures of meaning hold the truth, on real dialogues.

    python -m benchmarks.language TOPICAL_CHAT.jsonl

Each turn is answered with the one before it. The file's dialogues are the population, and samples
are drawn from them with replacement.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.skewed import summarise
from tonebench.metrics import language, means
from tonebench.models.perplexity import PerplexityModel

DRAWS = 1000
SIZES = (10, 40, 100)  # dialogues
BOUNDS = {"log_perplexity": (0, np.inf), "perplexity": (1, np.inf), "f1": (0, 1), "meteor": (0, 1)}


def measure_replies(replies: list[str], references: list[str]) -> pd.DataFrame:
    """Return each reply's value of the metrics that are means."""
    pairs = list(zip(map(language.words, replies), map(language.words, references), strict=True))
    meteor = language.open_meteor()
    losses = PerplexityModel("distilbert/distilgpt2").losses(replies)
    return pd.DataFrame(
        {
            "log_perplexity": losses,
            "perplexity": np.exp(losses),
            "f1": [language.overlap_f1(*pair) for pair in pairs],
            "meteor": [meteor(*pair) for pair in pairs],
        }
    )


def score_sample(values: pd.DataFrame, counts: np.ndarray, groups: pd.Series) -> pd.DataFrame:
    """Return a row for each metric, as the protocol scores it."""
    scores = {name: means.mean(column, groups, BOUNDS[name]) for name, column in values.items()}
    scores["bleu"] = language.score_bleu(counts, groups)
    return pd.DataFrame.from_dict(scores, orient="index").reset_index(names="metric")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues")
    turns = pd.read_json(parser.parse_args().dialogues, lines=True)
    references = turns["value"].tolist()
    replies = np.roll(turns["value"], 1).tolist()
    values = measure_replies(replies, references)
    counts = language.bleu_counts(replies, references)
    truth = values.mean()
    truth["bleu"] = float(language.bleu(counts.sum(axis=0)))
    dialogues = list(turns.groupby("conv_id").indices.values())
    rng = np.random.default_rng(0)
    for size in SIZES:
        scores = []
        for _ in range(DRAWS):
            drawn = [dialogues[n] for n in rng.integers(len(dialogues), size=size)]
            rows = np.concatenate(drawn)
            groups = pd.Series(np.repeat(range(size), list(map(len, drawn))))
            scores.append(score_sample(values.iloc[rows], counts[rows], groups))
        print(f"{size} dialogues:")
        print(summarise(pd.concat(scores), truth.to_dict()).dropna(axis="columns").round(4))


if __name__ == "__main__":
    main()
