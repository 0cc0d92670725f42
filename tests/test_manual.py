"""The manual's examples run. Small corpora of tones stand in for the published ones."""

import re
import shlex
import shutil

import matplotlib.pyplot as plt
import pytest

import tonebench
from tests.support import ROOT, WHISPER, make_clips, open_offline
from tonebench import cli
from tonebench.about import DEMO
from tonebench.report.terms import TERMS

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PUBLISHED = ("ravdess", "emodb", "crema-d")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    words = [
        shlex.split(line.replace("python run.py", "tonebench"), comments=True) for line in lines
    ]
    own = [arguments for program, *arguments in filter(None, words) if program == "tonebench"]
    return [arguments for arguments in own if arguments not in ([], ["lab"], ["test"], ["docs"])]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for number, name in enumerate(PUBLISHED):
        clips = make_clips(folder / name, speakers=10, takes=1 + number)
        clips["sex"] = clips["speaker"].lt("s5").map({True: "female", False: "male"})
        clips.to_csv(folder / f"{name}.csv", index=False)
    shutil.copy(next((DEMO / "audio").iterdir()), folder / "interview.mp4")
    tonebench.train(folder / "ravdess.csv", "acoustic", folder / "mine")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, study, monkeypatch):
    monkeypatch.chdir(study)
    names = {"tonebench": tonebench}
    for code in blocks(page, "python"):
        program = compile(re.sub(f'"({"|".join(PUBLISHED)})"', r'"\1.csv"', code), page, "exec")
        if "SLURMCluster" not in code:
            exec(program, names)
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_are_well_formed(page):
    for arguments in commands(page):
        assert cli._parse(arguments).command == arguments[0]


def test_the_first_page_takes_a_folder_of_audio_to_a_published_page(browser, tmp_path, monkeypatch):
    make_clips(tmp_path / "my-audio").to_csv(tmp_path / "my-audio" / "clips.csv", index=False)
    monkeypatch.chdir(tmp_path)
    for arguments in commands("index.md"):
        assert cli.main(arguments) == 0
    page = open_offline(browser, tmp_path / "reports" / "index.html")
    page.click("h2 a")
    assert WHISPER in page.inner_text("table")
    page.click("nav a")
    assert "1 run" in page.inner_text("main")


def test_the_glossary_has_the_reports_lines():
    glossary = PAGES["glossary.md"].read_text("utf-8")
    assert [line for line in TERMS.values() if line not in glossary] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(r"::: tonebench\.(\w+)", PAGES["api.md"].read_text("utf-8"))
    assert set(listed) == set(tonebench.__all__) - {"__version__"}
