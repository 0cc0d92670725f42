import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tonebench
from tests.support import WHISPER, headline, save_tiny_model
from tonebench import InputError
from tonebench.protocols import emova, multidialog
from tonebench.protocols.emova import voice
from tonebench.systems import saved
from tonebench.systems.acoustic import AcousticFeatures
from tonebench.systems.probe import RidgeProbe, restore_probe, saved_family
from tonebench.systems.registry import KINDS, open_systems
from tonebench.systems.specification import SAVED, Kind, Option, switch

ENDPOINT = "api:ears@http://127.0.0.1:9/v1"  # it is opened, and never asked


def test_systems_are_named_as_typed_less_parent_folders(tmp_path):
    folder = save_tiny_model(tmp_path / "mine", "whisper")
    typed = ["base=acoustic", f"probe:{WHISPER}", f"probe:{folder}", f"probe:{folder}+padded"]
    names = ["base", f"probe:{WHISPER}", "probe:mine", "probe:mine+padded"]
    assert [system.name for system in open_systems(typed)] == names


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["accoustic"], "Did you mean 'acoustic'"),
        ([WHISPER], f"Did you mean 'probe:{WHISPER}'"),
        (["probe:"], "probe:MODEL"),
        (["probe:not a model!"], "neither a folder nor a hub id"),
        (["acoustic", "acoustic"], "Two systems are named"),
        ([], "at least one"),
    ],
)
def test_a_faulty_system_is_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        open_systems(typed)


def test_listing_the_kinds_imports_no_slow_library():
    program = "import sys, tonebench; tonebench.available('systems'); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    modules = set(process.stdout.split())
    assert "tonebench.systems.finetune" in modules
    assert modules.isdisjoint({"torch", "transformers", "openai", "sklearn", "scipy.signal"})


class ZeroCrossings(AcousticFeatures):
    recipe = {"family": "zero crossings", "rules": 1}  # noqa: RUF012

    def __call__(self, clips):
        return [np.array([np.diff(np.signbit(clip)).mean()]) for clip in clips]


@pytest.fixture
def new_kind(monkeypatch):
    kind = Kind(
        usage="crossings",
        description="how often the sign changes",
        build=lambda spec: RidgeProbe(spec.name, ZeroCrossings(), "zero crossings"),
        options=(Option("bands", int, 1, limits=(1, 4)), switch("quiet", in_name=False)),
        model="none",
        saved_form=saved.SavedForm(
            matches=lambda description: saved_family(description) == "zero crossings",
            restore=lambda spec, folder: restore_probe(spec, folder, ZeroCrossings()),
        ),
    )
    monkeypatch.setitem(KINDS, "crossings", kind)
    monkeypatch.setitem(KINDS, SAVED, saved.folder_kind(KINDS.values()))


def test_a_new_kind_is_listed_checked_run_and_restored(new_kind, clips, tmp_path):
    assert "crossings" in set(tonebench.available("systems")["name"])
    for typed, cause in [
        ("crossings:model", "Unknown system"),
        ("crossings+bands=5", "whole number from 1 to 4"),
        ("crossings+bands", r"as \+bands=VALUE"),
        ("crossings+quiet=1", r"as \+quiet\."),
    ]:
        with pytest.raises(InputError, match=cause):
            open_systems(typed)
    folder = tonebench.train(clips, "crossings", tmp_path / "saved")
    result = tonebench.evaluate(clips, ["crossings+quiet+bands=2", folder])
    assert headline(result.scores)["value"].to_dict() == {"crossings+bands=2": 1, "saved": 1}


def test_a_saved_folder_does_not_hide_a_kind_of_its_name(clips, tmp_path, monkeypatch):
    tonebench.train(clips, "acoustic", tmp_path / "acoustic")
    monkeypatch.chdir(tmp_path)
    systems = open_systems(["acoustic", "saved=./acoustic"])
    assert [system.learns for system in systems] == [True, False]


def test_assistants_judges_and_dialogue_functions_get_their_names():
    def names(opened):
        return [system.name for system in opened]

    assistants = [f"{ENDPOINT}+tokens=9+retries=1+key-env", "mine=python:json.dumps", len]
    assert names(emova.open_assistants(assistants)) == [
        "api:ears+tokens=9",
        "mine",
        "python:builtins.len",
    ]
    assert names(emova.open_judges([f"{ENDPOINT}+tokens=9", f"b={ENDPOINT}"])) == ["ears", "b"]
    assert names(multidialog.open_functions({"a": len, "": "python:json.dumps"})) == [
        "a",
        "python:json.dumps",
    ]


def test_a_plus_stays_in_the_name_of_a_voice(monkeypatch):
    espeak = replace(voice._VOICES.kinds["espeak"], build=lambda spec: spec.model)
    monkeypatch.setitem(voice._VOICES.kinds, "espeak", espeak)
    assert [voice.open_voice(text) for text in ("espeak", "espeak:en+whisper")] == [
        "",
        "en+whisper",
    ]


@pytest.mark.parametrize(
    ("opener", "source", "cause"),
    [
        (emova.open_assistants, "acoustic", "forms are python:module.function, api:MODEL@URL"),
        (emova.open_assistants, f"{ENDPOINT}+prompt=t", r"has the option \+prompt"),
        (emova.open_assistants, "api:ears", "MODEL@URL"),
        (emova.open_judges, "probe:a/b", "Unknown judge"),
        (emova.open_judges, "llm:a@http://127.0.0.1:9", "A judge is api:MODEL@URL"),
        (emova.open_judges, [len], "A judge is text"),
        (emova.open_judges, [ENDPOINT, f"{ENDPOINT}+tokens=9"], "Two judges are named 'ears'"),
        (multidialog.open_functions, ENDPOINT, "forms are python:module.function"),
        (voice.open_voice, "piper", "Unknown voice 'piper'"),
    ],
)
def test_each_role_refuses_what_is_not_in_its_table(opener, source, cause):
    with pytest.raises(InputError, match=cause) as raised:
        opener(source)
    assert "127.0.0.1" not in str(raised.value)
