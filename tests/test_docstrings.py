"""Each public function explains its arguments and its result, and has an example that fits it."""

import ast
import importlib
import inspect
import pkgutil
import re
import textwrap

import pytest

import tonebench
from tonebench import protocols

MODULES = ["tonebench", "tonebench.plot", "tonebench.tour"]
MODULES += [
    f"tonebench.protocols.{found.name}" for found in pkgutil.iter_modules(protocols.__path__)
]
FUNCTIONS = {}
for module in map(importlib.import_module, MODULES):
    FUNCTIONS |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
FUNCTIONS |= {f"Result.{name}": member for name, member in vars(tonebench.Result).items()}
PUBLIC = {
    name: function
    for name, function in FUNCTIONS.items()
    if inspect.isfunction(function) and "._" not in name
}


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?:    .*\n|\n)+)", docstring + "\n", re.MULTILINE)
    return textwrap.dedent(found[1]) if found else ""


def code_of(example):
    fenced = re.search(r"```python\n(.*?)```", example, re.DOTALL)
    return fenced[1] if fenced else "\n".join(re.findall(r"^(?:>>>|\.\.\.) (.*)", example, re.M))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_function_is_documented(name):
    docstring = inspect.getdoc(PUBLIC[name])
    signature = inspect.signature(PUBLIC[name])
    parameters = [parameter for parameter in signature.parameters if parameter != "self"]
    assert re.findall(r"^(\w+): ", section(docstring, "Args"), re.MULTILINE) == parameters
    assert section(docstring, "Returns") or signature.return_annotation in (None, "None")

    calls = [
        node
        for node in ast.walk(ast.parse(code_of(section(docstring, "Example"))))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).split(".")[-1] == name.split(".")[-1]
    ]
    assert calls, "the example does not call it"
    for call in calls:
        arguments = ["self"] * name.startswith("Result.") + call.args
        signature.bind(*arguments, **{keyword.arg: None for keyword in call.keywords})
