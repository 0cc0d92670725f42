"""The Python functions give their notebooks' results, without depending on those notebooks."""

import inspect
import shutil

import nbformat
import pytest

import tonebench
from tests.released.comparing import assert_same_run
from tests.support import ROOT, run_steps
from tonebench.about import DEMO
from tonebench.api import DEFAULT_SYSTEMS
from tonebench.cli import main
from tonebench.report import notebooks

FILES = sorted(map(str, DEMO.glob("predictions/*.csv")))


def assert_same(first, second, tmp_path):
    assert_same_run(first.save(tmp_path / "first"), second.save(tmp_path / "second"), 1e-12)


@pytest.fixture
def edit_notebook(tmp_path, monkeypatch):
    """Change a copy of the project's notebooks, as a user would in JupyterLab."""
    folder = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    monkeypatch.setattr(notebooks, "NOTEBOOKS", folder)

    def edit(name, old, new):
        path = folder / f"{name}.ipynb"
        node = nbformat.read(path, as_version=4)
        [cell] = [cell for cell in node.cells if cell.cell_type == "code" and old in cell.source]
        cell.source = cell.source.replace(old, new)
        nbformat.write(node, path)

    return edit


@pytest.mark.parametrize("options", [{}, {"split": "speakers:3", "seed": 2, "listen": True}])
def test_evaluate_gives_the_holdout_notebook_s_result(options, tmp_path):
    systems = ["acoustic", "again=acoustic"]
    notebook = run_steps("holdout", systems=systems, **options)
    assert_same(tonebench.evaluate("demo", systems, **options), notebook, tmp_path)


def test_score_gives_the_leaderboard_notebook_s_result(tmp_path):
    options = dict.fromkeys(("legend", "columns", "corpus_columns", "subset"), "")
    options |= {"scheme": "four", "exposure": "zero-shot", "rank_by": "accuracy", "seed": 1}
    notebook = run_steps("leaderboard", predictions=FILES, **options)
    assert_same(tonebench.score(FILES, ["demo"], **options), notebook, tmp_path)


def test_evaluate_has_the_notebook_s_defaults():
    declared = notebooks.open_notebook("holdout").parameters
    defaults = {
        name: p.default for name, p in inspect.signature(tonebench.evaluate).parameters.items()
    }
    defaults |= {"corpus": "demo", "corpora": [], "target": [], "systems": list(DEFAULT_SYSTEMS)}
    assert {name: defaults[name] for name in declared} == {
        n: p.default for n, p in declared.items()
    }


def test_a_failing_cell_breaks_neither_function_nor_the_score_command(edit_notebook, capsys):
    for name in ("holdout", "leaderboard"):
        edit_notebook(name, "import tonebench", "1 / 0\nimport tonebench")
    assert len(tonebench.evaluate("demo", "acoustic").predictions) == 240
    assert len(tonebench.score(FILES, "demo").ranks) == 2
    assert main(["score", *FILES, "--corpus", "demo"]) == 0
    assert "Ranked by UAR" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        tonebench.run("holdout", out=notebooks.NOTEBOOKS / "run")


def test_the_evaluate_command_ignores_edited_defaults(edit_notebook, tmp_path):
    edit_notebook("holdout", '= "speakers:5"', '= "random:3"')
    edit_notebook("holdout", "seed: int = 0", "seed: int = 7")
    edit_notebook("holdout", "scheduler: str | None = None", 'scheduler: str | None = "nonsense"')
    assert main(["evaluate", "demo", "-m", "acoustic", "--out", str(tmp_path / "run")]) == 0
    assert "5 stratified speaker folds, seed 0" in str(tonebench.reopen(tmp_path / "run"))
