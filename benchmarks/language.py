"""How often the intervals of the measures of meaning hold the truth, on real dialogues.

    python -m benchmarks.language TOPICAL_CHAT.jsonl

Each turn is answered with the one before it. The file's dialogues are the population, and samples
are drawn from them with replacement.
"""

import argparse

import numpy as np
import pandas as pd

from tonebench.metrics import language, means
from tonebench.models.perplexity import PerplexityModel

DRAWS = 400
SIZES = (10, 40, 100)  # dialogues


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
    """Return a row for each metric. As in the protocol, BLEU needs enough matches for one."""
    scores = {name: means.mean(column, groups, (0, np.inf)) for name, column in values.items()}
    if counts[:, 3].sum() >= language.MIN_MATCHES:
        scores["bleu"] = means.rate_of_sums(language.bleu, counts, groups)
    return pd.DataFrame.from_dict(scores, orient="index")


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
        covered = []
        for _ in range(DRAWS):
            drawn = [dialogues[n] for n in rng.integers(len(dialogues), size=size)]
            rows = np.concatenate(drawn)
            groups = pd.Series(np.repeat(range(size), list(map(len, drawn))))
            scores = score_sample(values.iloc[rows], counts[rows], groups)
            covered.append(truth[scores.index].between(scores["low"], scores["high"]).astype(float))
        print(f"{size} dialogues:", pd.DataFrame(covered).mean().round(3).to_dict())


if __name__ == "__main__":
    main()
