"""Time `tonebench.features` with an empty cache and again, and check it against scikit-learn.

python -m benchmarks.features [CORPUS] [FEATURES]
"""

import os
import sys
import tempfile
import time

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tonebench


def main(name: str = "ravdess", source: str = "openai/whisper-tiny") -> None:
    corpus = tonebench.load(name)
    for call in ("first", "second"):
        start = time.perf_counter()
        features = tonebench.features(corpus, source)
        print(f"{call} call: {time.perf_counter() - start:.2f} s for {features.shape}")

    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = tonebench.folds(corpus)
    expected = cross_val_predict(classifier, features, corpus.clips["label"], cv=folds)
    result = tonebench.evaluate(corpus, tonebench.Probe(source, classifier))
    found = result.predictions.set_index("id")["prediction"][features.index]
    print(f"{(found == expected).sum():,} of {len(found):,} predictions are cross_val_predict's")
    print(result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TONEBENCH_CACHE"] = cache
        main(*sys.argv[1:])
