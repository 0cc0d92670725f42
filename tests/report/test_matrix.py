import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tonebench
from tests.support import FIXTURES, make_labels, make_predictions
from tonebench.errors import InputError
from tonebench.records import read_record
from tonebench.report.matrix import ENDS, mean_over_corpora, score_matrix
from tonebench.report.matrix_table import CorpusMatrix
from tonebench.report.panels import Report
from tonebench.report.text import to_latex

AWKWARD = r"[a_b] & 5% \input{x} $#~^<>"


@pytest.fixture(scope="module")
def board():
    """Two strong systems and a weak one on two corpora, and one that has only the first."""
    corpora = {"mean": make_labels(6, 24), "two_2": make_labels(8, 24)}
    skills = {"strong": 2.2, AWKWARD: 2.1, "weak": 0}
    files = {"partial@mean": make_predictions(corpora["mean"], 0, seed=9)}
    for name, labels in corpora.items():
        for seed, (system, skill) in enumerate(skills.items()):
            files[f"{system}@{name}"] = make_predictions(labels, skill, seed)
    return tonebench.score(files, corpora)._record


def test_each_cell_is_the_stored_score_and_only_complete_systems_have_a_mean(board):
    matrix = score_matrix(board, "accuracy")
    assert list(matrix.columns.unique(0)) == ["mean", "two_2", "mean of all"]
    stored = board.scores.query("metric == 'accuracy' and slice == 'all'")
    for score in stored.itertuples():
        assert list(matrix.loc[score.system, score.corpus]) == [score.value, score.low, score.high]
    assert matrix.loc["partial", "mean of all"].isna().all()
    expected = stored.query("system == 'weak'")[ENDS].mean()
    np.testing.assert_allclose(matrix.loc["weak", "mean of all"], expected)


def test_single_and_multilabel_corpora_share_a_metric_but_no_mean():
    record = read_record(FIXTURES / "leaderboard-format-1")
    pd.testing.assert_frame_equal(score_matrix(record), score_matrix(record, "macro_f1"))
    assert set(score_matrix(record).columns.unique(0)) == {"voted", "several"}
    assert to_latex(Report("", paper_tables=[CorpusMatrix(record).paper_table()]))


def test_a_ladder_gives_its_holdout_and_no_transfer():
    matrix = score_matrix(read_record(FIXTURES / "ladder-format-1"))
    assert list(matrix.columns.unique(0)) == ["demo"]
    assert matrix.loc["acoustic", ("demo", "value")] == pytest.approx(0.7)


def test_an_unknown_metric_and_a_result_without_scores_are_refused(board):
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        score_matrix(board, "acuracy")
    with pytest.raises(InputError, match="no scores"):
        score_matrix(replace(board, scores=board.scores[:0]))


@given(st.lists(st.lists(st.floats(0, 1), min_size=3, max_size=3), min_size=2, max_size=6))
def test_the_mean_lies_in_its_interval_which_independence_only_narrows(corpora):
    scores = [pd.DataFrame([sorted(ends)], columns=["low", "value", "high"]) for ends in corpora]
    narrow = mean_over_corpora(scores, independent=True).iloc[0]
    wide = mean_over_corpora(scores, independent=False).iloc[0]
    in_order = [0, wide["low"], narrow["low"], narrow["value"], narrow["high"], wide["high"], 1]
    assert (np.diff(in_order) > -1e-12).all()


@pytest.mark.parametrize(("shared", "independent"), [(False, True), (True, False)])
def test_the_interval_of_the_mean_covers_the_truth(shared, independent):
    """With `shared`, the corpora have the same speakers, which is the worst case."""
    random = np.random.default_rng(0)
    same = random.normal(size=(4000, 8))
    scores = []
    for spread in (0.03, 0.05, 0.08):
        speakers = spread * (same if shared else random.normal(size=same.shape))
        value = speakers.mean(axis=1)
        margin = stats.t.ppf(0.975, 7) * stats.sem(speakers, axis=1)
        scores.append(pd.DataFrame({"value": value, "low": value - margin, "high": value + margin}))
    mean = mean_over_corpora(scores, independent)
    assert 0.94 < ((mean["low"] < 0) & (mean["high"] > 0)).mean() < 0.985


def test_the_best_is_bold_its_tie_has_a_dagger_and_the_rest_have_neither(board):
    rows = {row.name: row.cells for row in CorpusMatrix(board).table().rows}
    for column in range(3):
        leaders = sorted((rows[name][column] for name in ("strong", AWKWARD)), key=lambda c: c.text)
        assert [(c.bold, c.text.endswith("†")) for c in leaders] == [(False, True), (True, False)]
        assert re.fullmatch(r"[\d.]+", rows["weak"][column].text)
        assert not rows["weak"][column].bold
    assert [cell.text for cell in rows["partial"][1:]] == ["–", "–"]


def test_nothing_is_marked_without_a_paired_test(board):
    table = CorpusMatrix(replace(board, comparisons=board.comparisons[:0])).paper_table()
    assert not any(cell.bold or "†" in cell.text for row in table.rows for cell in row.cells)
    assert "Bold" not in table.caption


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs on PATH")
def test_the_latex_compiles_within_the_page(board, tmp_path):
    table = to_latex(Report("", paper_tables=[CorpusMatrix(board).paper_table()]))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table}\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
