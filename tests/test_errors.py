"""Run All in a real JupyterLab, in Chromium."""

import nbformat
import pytest

from tests.lab import OpenNotebook, jupyterlab

# As in the project's notebooks, many cells follow the one that fails.
CELLS = [
    "corpus = 'demo'",
    "import tonebench",
    "data = tonebench.load(corpus)",
    *["len(data.clips)"] * 15,
]


@pytest.fixture(scope="module")
def notebook(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    node = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(node, folder / "study.ipynb")
    with jupyterlab(folder) as server:
        opened = OpenNotebook(browser, server, "study.ipynb")
        opened.run_all()
        yield opened
        opened.page.close()


@pytest.mark.parametrize(
    ("parameters", "error"), [("corpus = 'emodbb'", "InputError"), ("corpus = 'emo", "SyntaxError")]
)
def test_run_all_stops_at_an_error_and_shows_no_earlier_result(notebook, parameters, error):
    notebook.write(0, parameters)
    [shown] = [output for cell in notebook.run_all() for output in cell]
    assert shown["ename"] == error
    if error == "InputError":
        assert shown["traceback"] == [f"InputError: {shown['evalue']}"]

    notebook.write(0, CELLS[0])
    [result] = notebook.run_all()[-1]
    assert result["data"]["text/plain"] == "240"
