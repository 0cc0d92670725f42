"""Grids and batches. The kernel is replaced by running the notebook's steps in this process."""

import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tonebench
from tests.support import FIXTURES, make_labels, make_predictions, run_steps
from tonebench import InputError, runs
from tonebench.errors import NotebookError
from tonebench.records import Record
from tonebench.report.folder_names import distinct_names, folder_name
from tonebench.report.grids import expand_set
from tonebench.report.notebooks import Notebook, open_notebook
from tonebench.report.parameters import Parameter, read_parameters
from tonebench.report.varied import what_varied

DECLARED = {
    "seed": Parameter("int", 0),
    "systems": Parameter("list[str]", []),
    "model": Parameter("str", ""),
    "api_key": Parameter("str", ""),
}
STUDY = Notebook("study", None, DECLARED)


@pytest.fixture
def started(monkeypatch):
    """The parameters of each run that was started. One with the seed 13 fails."""
    calls = []

    def run_once(notebook, parameters, out):
        calls.append(parameters)
        if parameters.get("seed") == 13:
            raise NotebookError("unlucky")
        result = run_steps(notebook.name, **parameters)
        result._pages = {"report.html": b""}  # drawing one takes a second
        result.save(out)
        return result

    monkeypatch.setattr(runs, "_run_once", run_once)
    return calls


@pytest.fixture
def files(tmp_path):
    labels = make_labels()
    labels.to_csv(tmp_path / "labels.csv", index=False)
    for name, skill in {"good": 3, "=poor": 0}.items():
        make_predictions(labels, skill).to_csv(tmp_path / f"{name}.csv", index=False)
    return {"corpus": tmp_path / "labels.csv", "predictions": tmp_path / "good.csv"}


def names_of(sets):
    varied = what_varied(sets)
    return distinct_names([folder_name(STUDY, *run) for run in zip(sets, varied, strict=True)])


def test_a_grid_runs_each_combination_and_ends_with_their_table(started, files, tmp_path, capsys):
    predictions = [files.pop("predictions"), tmp_path / "=poor.csv"]
    grid = {"predictions": predictions, "seed": range(12, 14)}
    batch = tonebench.run("leaderboard", files, grid=grid, out=tmp_path / "out")
    assert isinstance(batch, list)
    assert [values["seed"] for values in started] == [12, 13, 12, 13]
    assert [type(outcome) for outcome in batch] == [tonebench.Result, NotebookError] * 2
    assert re.fullmatch(
        r"leaderboard-labels-predictions_good-csv-seed_12-\w{6}", batch[0].folder.name
    )

    saved = pd.read_csv(batch.path)
    assert batch.path.parent == tmp_path / "out"
    assert list(saved["predictions"]) == ["good.csv"] * 2 + ["'=poor.csv"] * 2
    assert list(saved["status"]) == ["ok", "failed"] * 2
    printed = capsys.readouterr().err
    for row in (0, 2):
        uar = tonebench.reopen(tmp_path / "out" / saved["folder"][row]).scores.iloc[0]
        expected = list(uar[["value", "low", "high"]])
        assert list(saved.loc[row, ["uar", "uar_low", "uar_high"]]) == pytest.approx(expected)
        assert f"{100 * uar['value']:.1f} (" in printed
    assert str(tmp_path) not in batch.path.read_text()


def test_a_list_stays_a_list_and_its_table_has_each_runs_warnings(started, clips, tmp_path):
    clips.to_csv(tmp_path / "clips.csv", index=False)
    fixed = {"corpus": tmp_path / "clips.csv", "systems": "acoustic"}
    sets = [fixed | {"split": "speakers:2"}, {"sed": 1}, fixed | {"split": "random:2"}]
    batch = tonebench.run("holdout", sets, out=tmp_path / "out")
    assert isinstance(batch[1], InputError)
    assert ["speaker_overlap" in str(kinds) for kinds in batch.table["warnings"]] == [0, 0, 1]
    assert list(batch.table["split"].fillna("")) == ["speakers:2", "", "random:2"]
    assert tonebench.run("holdout", []) == []


def test_a_batch_of_any_benchmark_or_of_none_has_a_table(monkeypatch, tmp_path):
    stored = [tonebench.reopen(FIXTURES / f"{name}-format-1") for name in ("emova", "ladder")]
    results = iter([*stored, tonebench.Result(Record(benchmark="study"))])
    monkeypatch.setattr(runs, "_run_once", lambda *_: next(results))
    batch = tonebench.run("tour", grid={"system": ["a", "b", "c"]}, out=tmp_path)
    assert list(batch.table["parameter_system"].unique()) == ["a", "b", "c"]
    assert batch.table.query("run == 1")["emotion_matched"].notna().any()
    assert "noise:10" in set(batch.table.query("run == 2")["condition"])
    assert "simulated-careful" in str(batch)


def test_a_list_valued_parameter_is_one_value(started, files, tmp_path):
    files["predictions"] = [files["predictions"], tmp_path / "=poor.csv"]
    result = tonebench.run("leaderboard", files, out=tmp_path / "out")
    assert len(result.ranks) == 2
    sets = expand_set(read_parameters("grid: {systems: [a, [a, b], 'c,d']}"), DECLARED)
    assert [values["systems"] for values in sets] == [["a"], ["a", "b"], ["c", "d"]]


def test_a_notebooks_own_parameter_named_grid_is_a_parameter():
    values = {"grid": {"seed": [1, 2]}}
    assert expand_set(values, DECLARED | {"grid": Parameter("dict", {})}) == [values]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"grid": {"seed": [0, "one"]}}, "seed must be a whole number, not 'one'"),
        ({"grid": {"seed": [0, -1]}}, "seed must be between"),
        ({"grid": {"sed": [0, 1]}}, "Did you mean 'seed'"),
        ({"grid": {"seed": 3}}, "seed needs a list"),
        ({"grid": {"seed": "0,1"}}, "seed needs a list"),
        ({"grid": {"seed": []}}, "seed needs a list"),
        ({"grid": {"seed": [1, "1"]}}, "a value of seed twice"),
        ({"grid": {}}, "The grid is empty"),
        ({"grid": [0, 1]}, "must be a mapping"),
        ({"seed": 1, "grid": {"seed": [0, 1]}}, "has a fixed value too"),
        ({"grid": {"seed": range(10**9), "listen": [0, 1]}}, "2,000,000,000 runs.*limit is 200"),
        ([{"grid": {"seed": range(150)}}] * 2, "300 runs"),
        ([{"grid": {"seed": [0, 1]}}, {"listen": "loudly"}], "must be true or false"),
        ({"grid": {"split": ["speakers:2", "speaker:3"]}}, "'speaker:3' is not one of"),
        ({"grid": {"split": ["speakers:2", "speakers:11"]}}, "too few for 11 folds"),
        ({"grid": {"corpus": ["demo", "absent.csv"]}}, "absent.csv"),
        ({"grid": {"systems": ["acoustic", "acustic"]}}, "Unknown system 'acustic'"),
    ],
)
def test_a_fault_in_any_combination_stops_a_grid_before_its_first_run(
    started, tmp_path, parameters, cause
):
    with pytest.raises(InputError, match=cause):
        tonebench.run("holdout", parameters, out=tmp_path)
    assert not started


def test_no_key_address_or_path_is_in_a_name_or_a_table():
    sets = [
        {"api_key": "sk-one", "model": "api:org/m@https://me:pw@host/v1?key=sk-two+tokens=9"},
        {"api_key": "sk-three", "model": "/home/ann/private/whisper"},
        {"api_key": "sk-three", "model": "C:\\Users\\ann\\whisper"},
        {"api_key": "sk-three", "model": "https://me:pw@host/v1?key=sk-four"},
    ]
    varied = what_varied(sets)
    models = [row["model"] for row in varied]
    assert models == ["api:org/m+tokens=9", "whisper #2", "whisper #3", "#4"]
    assert [row["api_key"] for row in varied] == ["#1", "#2", "#2", "#2"]
    assert not re.search("sk-|pw|host|ann|private|org", " ".join(names_of(sets)))


def test_a_run_on_several_corpora_is_named_after_them():
    holdout = open_notebook("holdout")
    assert folder_name(holdout, {}, {}) == "holdout-demo"
    assert folder_name(holdout, {"corpora": ["a", "b"]}, {}).startswith("holdout-a-b-")


@settings(max_examples=25)
@given(st.lists(st.text(max_size=300) | st.sampled_from(["", "..", "a", "A", "../a"]), min_size=2))
def test_any_values_give_safe_folders_that_no_two_runs_share(models):
    names = names_of([{"model": model} for model in models])
    assert len({name.casefold() for name in names}) == len(models)
    for name in names:
        assert re.fullmatch(r"study[\w.-]*", name)
        assert len(name.encode()) < 200


@given(st.lists(st.integers(), min_size=1, max_size=9, unique=True), st.sets(st.text(), min_size=1))
def test_a_grid_has_every_combination_once(seeds, models):
    models = sorted(models)[:9]
    sets = expand_set({"api_key": "k", "grid": {"seed": seeds, "model": models}}, DECLARED)
    assert sets == [{"api_key": "k", "seed": s, "model": m} for s in seeds for m in models]
