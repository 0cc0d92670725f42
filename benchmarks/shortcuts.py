"""Measure what each shortcut of the fast path costs the whisper-tiny probe.

python -m benchmarks.shortcuts CORPUS [SPEAKERS]

Each row takes one more shortcut than the row above. With SPEAKERS, only the first so many are used.
"""

import sys
from dataclasses import replace

import tonebench
from tonebench.evaluation.fitting import fit_and_predict
from tonebench.models.encoder import Encoder
from tonebench.models.hardware import choose_hardware
from tonebench.protocols import holdout
from tonebench.systems.probe import RidgeProbe

MODEL = "openai/whisper-tiny"


def main(name: str, speakers: str = "") -> None:
    corpus = tonebench.load(name)
    if speakers:
        chosen = sorted(set(corpus.clips["speaker"]))[: int(speakers)]
        corpus = corpus.query(f"speaker in {chosen}")
    fast = choose_hardware()
    exact = replace(fast, int8=False)
    encoders = {
        "stock": Encoder(MODEL, padded=True, hardware=exact),
        "no padding": Encoder(MODEL, hardware=exact),
        "int8": Encoder(MODEL, hardware=fast),
        "trimmed": Encoder(MODEL, hardware=fast, trim=True),
        "upper layers": Encoder(MODEL, hardware=fast, trim=True, first_layer=None),
    }
    systems = [RidgeProbe(title, encoder, title) for title, encoder in encoders.items()]
    audit = holdout.audit(corpus, "speakers:5")
    scores = holdout.score(fit_and_predict(systems, audit, seed=0).predictions, audit)
    scores = scores.query("metric == 'uar' and slice == 'all'").set_index("system")
    print((100 * scores.loc[list(encoders), ["value", "low", "high"]]).round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
