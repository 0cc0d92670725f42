"""Corpora as annotation tools and toolkits lay them out."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from praatio import textgrid
from pyarrow import parquet
from pympi.Elan import Eaf

import tonebench
from tests.support import findings, tone, values, write_audio
from tonebench import InputError
from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import LoadOptions

STRETCHES = [[0.25, 0.75, "angry"], [1.0, 1.5, "sad"]]


@pytest.fixture
def talk(tmp_path):
    return write_audio(tmp_path / "talk.wav", tone(seconds=2))


def stretches(corpus):
    return corpus.clips[["start", "end", "label"]].to_numpy().tolist()


def write_textgrid(path, tiers, layout="long_textgrid"):
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 2))
    grid.save(str(path), layout, includeBlankSpaces=True)


def test_audacity_s_points_and_frequencies_are_no_clips(talk):
    text = "0.250000\t0.750000\tangry\r\n\\\t80.0\t400.0\r\n0.9\t0.9\tcough\r\n1,0\t1,5\tsad\r\n"
    talk.with_suffix(".txt").write_bytes(text.encode("utf-8-sig"))
    write_audio(talk.with_name("other.wav")).with_suffix(".txt").write_text("a transcript")
    corpus = tonebench.load(talk.parent)
    assert stretches(corpus) == STRETCHES
    assert len(corpus.audio(corpus.clips["id"][0])) == 8000
    assert "1 mark" in findings(corpus, "table_read")[0].message
    assert "other.wav" in findings(corpus, "table_read")[0].message


@pytest.mark.parametrize("layout", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_s_tier_of_emotions_is_found_by_its_content(talk, layout):
    tiers = {"words": [[0, 2, "so sad"]], "Mary": STRETCHES, "speaker": [[0, 1, "a"], [1, 2, "b"]]}
    path = talk.with_suffix(".TextGrid")
    write_textgrid(path, tiers, layout)
    path.write_text(path.read_text(), encoding="utf-16")
    corpus = tonebench.load(talk.parent)
    assert stretches(corpus) == STRETCHES
    assert corpus.clips["speaker"].tolist() == ["a", "b"]


def test_tiers_that_cannot_be_told_apart_have_to_be_chosen(talk):
    path = talk.with_suffix(".TextGrid")
    write_textgrid(path, {"one": [[0, 1, "tense"]], "two": [[0, 1, "lax"]]})
    with pytest.raises(InputError, match=r"tiers one, two.*--corpus-column label=NAME"):
        load_corpus(path, LoadOptions(audio=False))
    chosen = load_corpus(path, LoadOptions(False, {"label": "two"}))
    assert chosen.clips["label"].tolist() == ["lax"]


def test_elan_s_own_file_has_its_participants(talk):
    document = Eaf()
    for speaker, (start, end, label) in zip("ab", STRETCHES, strict=True):
        document.add_tier(f"emotion@{speaker}", part=speaker)
        document.add_annotation(f"emotion@{speaker}", int(start * 1000), int(end * 1000), label)
    document.add_annotation("default", 0, 900, "some words")
    document.to_file(str(talk.with_suffix(".eaf")))
    corpus = tonebench.load(talk.parent)
    assert stretches(corpus) == STRETCHES
    assert corpus.clips["speaker"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "emo\t\t250\t750\t500\tangry\nwords\t\t0\t900\t900\t12\nemo\t\t1000\t1500\t500\tsad\n",
        '"#file:///talk.wav -- offset: 0"\n\n'
        "t\t00:00:00.250\t0.25\t00:00:00.750\t0.75\tangry\ttalk.eaf\n"
        "t\t00:00:01.000\t1.0\t00:00:01.500\t1.5\tsad\ttalk.eaf\n",
    ],
)
def test_so_does_its_tab_delimited_text_in_any_format_of_time(talk, text):
    talk.with_suffix(".txt").write_text(text)
    assert stretches(tonebench.load(talk.with_suffix(".txt"))) == STRETCHES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('File type = "ooTextFile"\nObject class = "TextGrid"\nitem [', "damaged TextGrid"),
        ("<ANNOTATION_DOCUMENT><TIER>", "damaged ELAN"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT/>', "DOCTYPE"),
        ("@relation r\n@attribute name string\n@data\na,b,c\n", "not valid ARFF"),
        ("0.1\t0.5\tsad\n" * 6 + "0.7 0.9 sad\n", "row 7"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(InputError, match=cause):
        tonebench.load(tmp_path / "labels")


def test_opensmile_s_arff_may_have_more_features_than_a_table_has_columns(tmp_path):
    features = "".join(f"@attribute f{number} numeric\n" for number in range(6373))
    rows = f"'a',{'0.5,' * 6373}sad\n'b',{'0.5,' * 6373}angry\n"
    header = f"@relation r\n@attribute name string\n{features}@attribute class {{sad,angry}}\n"
    (tmp_path / "all.arff").write_text(f"% a comment\n{header}@data\n{rows}")
    corpus = load_corpus(tmp_path / "all.arff", LoadOptions(audio=False))
    assert corpus.clips.to_numpy().tolist() == [["a", "sad"], ["b", "angry"]]


def label_studio_task(name, *annotations):
    done = [
        {"completed_by": rater, "was_cancelled": not values, "result": values}
        for rater, values in enumerate(annotations)
    ]
    return {"id": 7, "data": {"audio": f"/data/upload/3/0a1b2c3d-{name}"}, "annotations": done}


def choice(control, label):
    return {"from_name": control, "value": {"choices": [label]}}


def test_label_studio_s_annotators_vote_under_the_tag_that_holds_emotions(tmp_path):
    answers = [[choice("feel", label), choice("noise", "no")] for label in ("Sad", "Angry", "Sad")]
    tasks = [label_studio_task("a.wav", *answers), label_studio_task("b%20c.wav", answers[1], [])]
    tasks.append(label_studio_task("skipped.wav", []))
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    corpus = load_corpus(tmp_path / "export.json", LoadOptions(audio=False))
    rows = corpus.clips[["id", "label", "votes_sad", "votes_angry"]].to_numpy().tolist()
    assert rows == [["a", "sad", 2, 1], ["b c", "angry", 0, 1]]
    assert "Left out 1 row" in findings(corpus, "table_read")[0].message


def test_each_of_its_regions_is_a_clip(talk):
    regions = [{"start": start, "end": end, "labels": [label]} for start, end, label in STRETCHES]
    row = {"id": 1, "audio": "/data/local-files/?d=talk.wav", "label": json.dumps(regions)}
    pd.DataFrame([row]).to_csv(talk.with_name("export.csv"), index=False)
    corpus = tonebench.load(talk.with_name("export.csv"))
    assert stretches(corpus) == STRETCHES
    assert set(corpus.clips["path"]) == {str(talk)}


@pytest.fixture
def kaldi(talk):
    folder = talk.parent / "data" / "test"
    folder.mkdir(parents=True)
    files = {
        "wav.scp": "rec talk.wav\n",
        "segments": "u1 rec 0.25 0.75\nu2\trec  1.0 1.5\n",
        "utt2spk": "u2 b\nu1 a\n",
        "spk2gender": "a f\nb m\n",
        "text": "u1 ang\nu2 sad\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_a_kaldi_folder_is_joined_by_utterance(kaldi, talk):
    corpus = tonebench.load(kaldi)
    assert stretches(corpus) == STRETCHES
    assert corpus.clips.loc[1, ["id", "speaker", "sex", "path"]].tolist() == [
        "u2",
        "b",
        "male",
        str(talk),
    ]


def test_its_commands_are_never_run_and_a_gap_is_named(kaldi):
    (kaldi / "wav.scp").write_text(f"rec touch {kaldi / 'ran'} |\n")
    with pytest.raises(InputError, match="runs none"):
        tonebench.load(kaldi)
    assert len(load_corpus(kaldi, LoadOptions(audio=False)).clips) == 2
    assert not (kaldi / "ran").exists()
    (kaldi / "segments").write_text("u1 rec 0.25 0.75\n")
    with pytest.raises(InputError, match="segments lacks 1 id: u2"):
        tonebench.load(kaldi)


def test_files_that_are_already_cut_are_heard_whole(clips):
    starts = 10.0 * clips.index
    corpus = tonebench.load(clips.assign(start=starts, end=starts + 0.3))
    assert "start" not in corpus.clips
    assert len(corpus.audio(clips["id"][5])) == 4800


def test_a_parquet_file_s_class_label_names_both_sides_numbers(tmp_path):
    features = {"label": {"names": ["sad", "angry"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"id": list("abc"), "label": [0, 1, 1]}).replace_schema_metadata(metadata)
    parquet.write_table(table, tmp_path / "test.parquet")
    for answers in (["sad", "angry", "sad"], [0, 1, 0]):
        result = tonebench.score(pd.Series(answers, list("abc")), tmp_path / "test.parquet")
        assert values(result)["uar"] == 0.75


def test_a_damaged_cell_of_label_studio_is_not_taken_for_labels():
    cells = ['[{"labels": ["sad"]}]', '[{"labels": ["angry"], "start"']
    table = pd.DataFrame({"audio": ["a.wav", "b.wav"], "label": cells})
    with pytest.raises(tonebench.InputError, match="not valid JSON"):
        tonebench.load(table)
