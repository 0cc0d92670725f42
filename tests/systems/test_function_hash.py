"""Which functions share cached answers."""

import os
import subprocess
import sys
import threading
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tonebench

pytestmark = pytest.mark.usefixtures("fresh_cache")


class Always:
    version = "1"

    def __init__(self, label):
        self.label = label
        self.calls = 0
        self.lock = threading.Lock()

    def __call__(self, samples):
        self.calls += 1
        return self.label

    def predict(self, samples):
        return self.label

    predict.version = "1"


class Unpickled(Always):
    def __getstate__(self):
        return {}


def versioned(function):
    function.version = "1"
    return function


def in_a_cell(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return versioned(names["predict"])


def in_weights(label):
    layer = torch.nn.Linear(1, 1, bias=False, dtype=torch.bfloat16)
    torch.nn.init.constant_(layer.weight, label == "sad")
    return versioned(lambda _: "sad" if layer.weight.item() else "angry")


def in_an_array(label):
    weights = np.zeros(100_000)
    weights[50_000] = label == "sad"
    return versioned(lambda _: "sad" if weights.any() else "angry")


def behind(helper):
    return versioned(lambda _: helper())


HOLDERS = {
    "object": Always,
    "object that pickles nothing": Unpickled,
    "bound method": lambda label: Always(label).predict,
    "closure": lambda label: versioned(lambda _: label),
    "default": lambda label: versioned(lambda _, label=label: label),
    "partial": lambda label: versioned(partial(lambda _, label: label, label=label)),
    "decorated": lambda label: torch.no_grad()(versioned(lambda _: label)),
    "cached helper": lambda label: behind(cache(lambda: label)),
    "global": lambda label: in_a_cell(f"LABEL = {label!r}\ndef predict(_): return LABEL"),
    "code": lambda label: in_a_cell(f"def predict(_): return {label!r}"),
    "class": lambda label: in_a_cell(f"class C: label = {label!r}\npredict = lambda _: C.label"),
    "weights": in_weights,
    "array": in_an_array,
}


def answers_and_calls(clips, function):
    result = tonebench.evaluate(clips, {"mine": function})
    calls = result._record.provenance["systems"]["mine"]["called"]
    return set(result.predictions["prediction"]), calls


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_function_gets_its_own_answers_and_never_another_s(clips, holder):
    runs = [answers_and_calls(clips, HOLDERS[holder](label)) for label in ("angry", "sad", "angry")]
    assert runs == [({"angry"}, 24), ({"sad"}, 24), ({"angry"}, 0)]


def test_an_object_stays_itself_through_its_calls_and_not_through_a_change(clips):
    model = Always("angry")
    assert [answers_and_calls(clips, model)[1] for _ in range(2)] == [24, 0]
    model.label = "sad"
    assert answers_and_calls(clips, model) == ({"sad"}, 24)


def test_what_cannot_be_looked_into_is_not_cached(clips, capsys):
    def from_a_generator(label):
        source = SimpleNamespace(labels=(label for _ in range(99)))
        return versioned(lambda _: next(source.labels))

    for label in ("angry", "sad"):
        assert answers_and_calls(clips, from_a_generator(label)) == ({label}, 24)
    assert "mine is not cached: it holds a builtins.generator" in capsys.readouterr().err


SCRIPT = """
import sys
import openai, pandas, torch, tonebench, transformers

class Model:
    version = "1"

    def __init__(self):
        torch.manual_seed(0)
        self.network = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2000, 2000))
        self.config = transformers.GenerationConfig.from_model_config(transformers.GPT2Config())
        self.table = pandas.DataFrame({"label": ["sad"]})
        self.client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none")
        self.classes = {"angry", "happy", "neutral", "sad"}
        self.calls = 0
        for name in self.classes:  # in an order of this process's own
            setattr(self, name, 0)

    def __call__(self, samples):
        self.calls += 1
        return min(self.classes)

model = Model()
tonebench.evaluate(sys.argv[1], model)
print(model.calls)
"""


def test_another_process_finds_the_answers_of_an_object_with_a_counter_and_a_model(clips, tmp_path):
    clips.to_csv(table := tmp_path / "clips.csv")
    command = [sys.executable, "-c", SCRIPT, table]
    calls = [
        int(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))
        for seed in "12"
    ]
    assert calls == [24, 0]
