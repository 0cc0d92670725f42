"""Every released name, argument, flag and notebook parameter is still there, with its default."""

import importlib
import inspect
import json
import re

import pytest

import tonebench
from tests.support import FIXTURES
from tonebench.cli import main
from tonebench.report.notebooks import open_notebook

RELEASED = FIXTURES / "released"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())


def find(address):
    module, _, name = address.partition(":")
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def described(parameter):
    has_default = parameter.default is not parameter.empty
    return [parameter.name, parameter.kind.name, repr(parameter.default) if has_default else None]


@pytest.mark.parametrize("address", INTERFACE["functions"])
def test_a_function_takes_its_released_arguments(address):
    released = INTERFACE["functions"][address]
    current = list(map(described, inspect.signature(find(address)).parameters.values()))
    positional = [parameter for parameter in released if parameter[1] != "KEYWORD_ONLY"]
    assert current[: len(positional)] == positional
    assert all(parameter in current for parameter in released)
    added = [parameter for parameter in current if parameter not in released]
    assert all(default is not None for _, _, default in added)


@pytest.mark.parametrize("module", INTERFACE["exported"])
def test_a_module_exports_its_released_names(module):
    assert set(INTERFACE["exported"][module]) <= set(importlib.import_module(module).__all__)


def test_a_result_has_its_released_members():
    assert set(INTERFACE["result"]) <= set(dir(tonebench.Result))


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_a_command_has_its_released_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = re.findall(r"(?<![\w-])--?[a-z][\w-]*", capsys.readouterr().out)
    assert set(INTERFACE["commands"][command]) <= set(flags)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("notebooks/*")), ids=lambda path: path.stem)
def test_a_notebook_has_its_released_parameters(path):
    released = open_notebook(path).parameters
    current = open_notebook(path.stem).parameters
    assert {name: current.get(name) for name in released} == released
