"""A module that is edited while the process that imported it lives on."""

import importlib
import sys
import time

import pytest

import tonebench

DIRECT = "LABEL = {!r}\ndef predict(samples): return LABEL\npredict.version = '1'"
BY_HELPER = "from labelling import LABEL\ndef predict(samples): return LABEL"


@pytest.fixture
def write(tmp_path, monkeypatch, fresh_cache):
    monkeypatch.syspath_prepend(tmp_path)
    names = set()

    def write_module(name, source):
        time.sleep(0.02)  # a file's time moves in steps
        names.add(name)
        path = tmp_path / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        importlib.invalidate_caches()

    yield write_module
    for name in names:
        sys.modules.pop(name, None)
        sys.modules.pop(name.partition(".")[0], None)


def answer(clips, module="edited"):
    [label] = set(tonebench.evaluate(clips, f"python:{module}.predict").predictions["prediction"])
    return label


def test_an_edit_is_run_even_if_it_keeps_the_length_and_the_version(clips, write):
    for label, spelling in (("angry", "ang"), ("sad", "sad")):
        write("edited", DIRECT.format(spelling))
        assert answer(clips) == label


def test_an_edit_is_run_after_the_user_s_own_import(clips, write):
    write("edited", DIRECT.format("angry"))
    importlib.import_module("edited")
    write("edited", DIRECT.format("sad"))
    assert answer(clips) == "sad"


def test_an_edited_helper_reaches_each_module_that_imports_it(clips, write):
    write("edited", BY_HELPER)
    write("other", BY_HELPER)
    for label in ("angry", "sad"):
        write("labelling", f"LABEL = {label!r}")
        assert [answer(clips), answer(clips, "other")] == [label, label]


def test_an_edit_inside_a_package_is_run(clips, write):
    write("kit.__init__", "from .model import predict")
    for label in ("angry", "sad"):
        write("kit.model", DIRECT.format(label))
        assert answer(clips, "kit") == label


def test_an_unedited_module_keeps_what_the_user_set_in_it(clips, write, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("edited", DIRECT.format("angry"))
    module = importlib.import_module("edited")
    for label in ("sad", "angry", "sad"):
        module.LABEL = label
        assert answer(clips) == label


@pytest.mark.parametrize(
    ("source", "cause"),
    [("def predict(:", "SyntaxError"), ("1 / 0", "ZeroDivisionError"), ("", "has no function")],
)
def test_an_edit_that_breaks_the_module_is_refused_until_it_is_undone(clips, write, source, cause):
    write("edited", DIRECT.format("angry"))
    answer(clips)
    write("edited", source)
    for _ in range(2):
        with pytest.raises(tonebench.InputError, match=cause):
            answer(clips)
    write("edited", DIRECT.format("angry"))
    assert answer(clips) == "angry"
