import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance
from sklearn import metrics

import tonebench
from tests.support import CLASSES, FIXTURES, make_labels, messages, open_offline, run_steps
from tonebench.protocols import voxemo
from tonebench.report.lookup import ScoreLookup

PROMPTS = ["direct", "t", "a", "ta", "tar"]


@pytest.fixture(scope="module")
def labels():
    labels, chance = make_labels(), np.random.default_rng(0)
    votes = {f"votes_{c}": chance.integers(0, 3, 48) + 3 * (labels["label"] == c) for c in CLASSES}
    return labels.assign(language=["English", "<b>German"] * 18 + ["English"] * 12, **votes)


@pytest.fixture(scope="module")
def replies(labels):
    chance = np.random.default_rng(1)
    rows = [
        (
            clip.id,
            prompt,
            chance.choice([f"FINAL_LABEL: {c}" for c in (clip.label, clip.label, "sad")] + ["=Hm"]),
        )
        for clip in labels.itertuples()
        for prompt in PROMPTS
    ]
    return pd.DataFrame(rows, columns=["id", "prompt", "reply"])


@pytest.fixture(scope="module")
def result(labels, replies):
    return run_steps("voxemo", corpora=labels, replies=replies.sample(frac=1, random_state=0))


def test_each_prompt_is_scored_as_scikit_learn_would_with_failures_wrong(result, labels, replies):
    found, f1s = ScoreLookup(result._record), []
    for prompt, own in replies.groupby("prompt"):
        said = own["reply"].str.removeprefix("FINAL_LABEL: ")
        f1 = {
            a: metrics.f1_score(labels["label"], said, labels=CLASSES, average=a)
            for a in ("micro", "macro")
        }
        expected = {f"{a}_f1": f1[a] for a in f1} | {"parse_failure": (said == "=Hm").mean()}
        expected["accuracy"] = metrics.accuracy_score(labels["label"], said)
        scores = {
            m: found.score("replies", m, condition=f"prompt:{prompt}").value for m in expected
        }
        assert scores == pytest.approx(expected)
        f1s.append(f1["macro"])
    assert found.score("replies", "macro_f1_spread", condition="prompt:all").value == pytest.approx(
        np.ptp(f1s)
    )
    assert (
        found.score("replies", "accuracy", condition="prompt:t", slice="language:English").n == 30
    )
    assert not result.scores.duplicated(list(tonebench.records.KEY)).any()


def test_the_ensemble_and_the_references_meet_the_votes(result, labels, replies):
    found, votes = ScoreLookup(result._record), labels.filter(like="votes_").to_numpy(float)
    votes /= votes.sum(axis=1, keepdims=True)
    counts = pd.crosstab(replies["id"], replies["reply"])
    shares = (counts.filter(like="FINAL").to_numpy() + counts[["=Hm"]].to_numpy() / 4) / 5
    for system, condition, answer in [
        ("replies", "prompt:ensemble", shares),
        ("(uniform)", "none", np.ones_like(votes)),
        ("(prior)", "none", np.tile(votes.mean(axis=0), (48, 1))),
    ]:
        js = (distance.jensenshannon(votes, answer, base=2, axis=1) ** 2).mean()
        assert found.score(system, "js", condition=condition).value == pytest.approx(js)
    assert 0 < found.score("(listeners)", "total_variation").value < 1


def test_missing_and_unmatched_replies_are_counted(labels, replies):
    stray = pd.DataFrame([("nobody", "t", "sad")], columns=replies.columns)
    result = run_steps("voxemo", corpora=labels, replies=pd.concat([replies[5:], stray]))
    assert "5 of 240 replies missing" in messages(result, "missing_predictions")
    assert "nobody" in messages(result, "unmatched_predictions")
    joint = result.predictions.query("condition == 'prompt:ensemble' and id == '000'").iloc[0]
    assert (joint["status"], joint["p_sad"]) == ("unparsed", 0.25)


def test_a_corpus_column_routes_replies_and_a_limit_samples_each_corpus(labels, replies):
    corpora, both = (
        {"one": labels, "two": labels},
        pd.concat(replies.assign(corpus=n) for n in ("one", "Two")),
    )
    result = run_steps("voxemo", corpora=corpora, replies=both, limit=12, prompts=["T+A"])
    assert result.predictions.groupby(["corpus", "condition"]).size().tolist() == [12, 12]
    assert "12 of 48" in messages(result, "not_comparable")
    with pytest.raises(tonebench.InputError, match="Add a corpus column"):
        run_steps("voxemo", corpora=corpora, replies=replies)


def test_a_reply_is_matched_only_in_the_corpus_that_it_names():
    ids = {"one": ["train/7", "test/7"], "two": ["7", "8"]}
    tables = {name: pd.DataFrame({"id": ids[name], "label": ["angry", "sad"]}) for name in ids}
    corpora = voxemo.load(tables, [], "speakers:5")
    replies = pd.DataFrame({"corpus": ["one", "two"], "id": ["train/7", "7"]})
    matched = voxemo.read_replies(replies.assign(prompt="t", reply="sad"), corpora, []).rows
    assert matched[["corpus", "id"]].to_numpy().tolist() == replies.to_numpy().tolist()


def test_replies_that_name_only_other_corpora_match_no_clip(labels, replies):
    elsewhere = replies.assign(corpus=np.where(replies["id"] < "024", "meld", "iemocap"))
    with pytest.raises(tonebench.InputError, match="No id"):
        run_steps("voxemo", corpora=labels, replies=elsewhere)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: pd.concat([r, r[:1].assign(reply="other")]), "different replies"),
        (lambda r: r.replace({"prompt": {"tar": "cot"}}), "'cot' is none of"),
        (lambda r: r.assign(id="x" + r["id"]), "No id"),
        (lambda r: r.drop(columns="reply"), "no 'reply' column"),
    ],
)
def test_a_faulty_table_is_refused(labels, replies, change, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        run_steps("voxemo", corpora=labels, replies=change(replies))


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_and_the_saved_run_are_whole(result, browser, tmp_path, width):
    page = open_offline(browser, result.save(tmp_path / "run") / "report.html", width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert (page.locator("b").count(), "<b>German" in page.inner_text("body")) == (0, True)
    again = tonebench.reopen(tmp_path / "run")
    assert (repr(again), again.to_latex()) == (repr(result), result.to_latex())
    assert "=Hm" in set(again.predictions["reply"])


def test_a_run_stored_in_format_1_opens_whole():
    stored = tonebench.reopen(FIXTURES / "voxemo-format-1")
    assert stored.details().html.count('id="panel-') == 5
