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

DRAWS, SIZES = 400, (10, 40, 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues")
    turns = pd.read_json(parser.parse_args().dialogues, lines=True)
    true, said = turns["value"].tolist(), np.roll(turns["value"], 1).tolist()
    pairs = list(zip(map(language.words, said), map(language.words, true), strict=True))
    meteor, losses = language.open_meteor(), PerplexityModel("distilbert/distilgpt2").losses(said)
    values = pd.DataFrame({"log_perplexity": losses, "perplexity": np.exp(losses)}).assign(
        f1=[language.overlap_f1(*pair) for pair in pairs], meteor=[meteor(*pair) for pair in pairs]
    )
    counts, dialogues = (
        language.bleu_counts(said, true),
        [*turns.groupby("conv_id").indices.values()],
    )
    truth, chance = (
        values.mean().to_dict() | {"bleu": language.bleu(counts.sum(axis=0))},
        np.random.default_rng(0),
    )
    for size in SIZES:
        held = []
        for _ in range(DRAWS):
            drawn = [dialogues[n] for n in chance.integers(len(dialogues), size=size)]
            rows, groups = (
                np.concatenate(drawn),
                pd.Series(np.repeat(range(size), [*map(len, drawn)])),
            )
            found = {
                name: means.mean(own, groups, (0, np.inf))
                for name, own in values.iloc[rows].items()
            }
            if counts[rows, 3].sum() >= language.MIN_MATCHES:
                found["bleu"] = means.of_sums(language.bleu, counts[rows], groups)
            held.append(
                {
                    name: float(own["low"] <= truth[name] <= own["high"])
                    for name, own in found.items()
                }
            )
        print(f"{size} dialogues:", pd.DataFrame(held).mean().round(3).to_dict())


if __name__ == "__main__":
    main()
