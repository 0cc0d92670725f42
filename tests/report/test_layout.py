"""The committed reports in Chromium: on a phone, in both themes, and by their links."""

from pathlib import Path
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

import pytest

import tonebench
from tests.support import FIXTURES, ROOT, open_offline
from tonebench.records import Record

INDEX = ROOT / "reports" / "index.html"
NAMES = ["crema-d-deepdialogue", "crema-d-ladder", "crema-d-voxemo", "ravdess-emobox"]
REPORTS = [ROOT / "reports" / name / "report.html" for name in [*NAMES, "ravdess-speed"]]

HIDDEN_CELLS = """() => [...document.querySelectorAll("td, th")]
    .filter(cell => cell.getBoundingClientRect().right > innerWidth + 1)
    .map(cell => cell.innerText)"""
# The lowest ratio of any text to what lies behind it, as WCAG 2 defines contrast.
LOWEST_CONTRAST = """() => {
    const parts = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4;
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
    const behind = element => {
        const colour = parts(getComputedStyle(element).backgroundColor);
        return colour[3] === 0 ? behind(element.parentElement) : colour;
    };
    const hasText = element => [...element.childNodes].some(n => n.data?.trim());
    const ratios = [...document.querySelectorAll("main *:not(style)")].filter(hasText).map(e => {
        const pair = [parts(getComputedStyle(e).color), behind(e)].map(luminance);
        return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
    });
    return Math.min(...ratios);
}"""


def assert_legible(page):
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(HIDDEN_CELLS) == []
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5, theme


@pytest.mark.parametrize("path", [INDEX, *REPORTS], ids=lambda path: path.parent.name)
def test_a_committed_page_is_legible_on_a_phone_and_its_links_work(browser, path):
    page = open_offline(browser, path, width=390)
    assert_legible(page)
    links = page.evaluate("[...document.links].map(link => link.href)")
    targets = set()
    for address, anchor in map(urldefrag, links):
        if address.startswith("file:"):
            targets.add(Path(url2pathname(urlsplit(address).path)))
            assert not anchor or page.locator(f"#{anchor}").count() == 1
    assert all(target.is_file() for target in targets)
    assert targets >= (set(REPORTS) if path == INDEX else {INDEX})


@pytest.mark.parametrize("name", ["ladder", "leaderboard", "emova", "multidialog"])
def test_so_is_a_page_that_is_made_now(browser, name, tmp_path):
    stored = tonebench.reopen(FIXTURES / "released" / "runs" / name)
    folder = tonebench.Result(stored._record).save(tmp_path / "run")
    assert_legible(open_offline(browser, folder / "report.html", width=390))


def test_without_its_styles_a_score_stays_apart_from_its_interval(browser):
    page = browser.new_page()
    page.set_content(tonebench.reopen(REPORTS[3])._repr_html_())
    page.evaluate("document.querySelector('style').remove()")
    assert len(page.inner_text("td").split()) == 2


def test_a_verdict_carries_the_main_finding_and_terms_are_explained_once():
    ladder, voxemo = (tonebench.reopen(path) for path in REPORTS[1:3])
    assert "At worst, it scores" in str(ladder).splitlines()[0]
    assert "not clearly above chance" in str(voxemo).splitlines()[0]
    assert "unweighted average recall" in ladder._repr_html_()
    assert "(unweighted average recall) is" not in ladder.details().html


def test_a_step_shows_named_columns_or_what_to_supply():
    shown = tonebench.show(tonebench.reopen(REPORTS[1]), "uar", "ccc").html
    assert "trained on ravdess" in shown
    assert "<img" in shown
    assert ">nan" not in shown
    assert repr(tonebench.show(Record(), "uar", needs="a log")) == "Not measured. Supply a log."
    with pytest.raises(tonebench.InputError, match="Did you mean 'accuracy'"):
        tonebench.show(Record(), "acuracy")
