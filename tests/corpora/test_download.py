import dataclasses
import hashlib
import io
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

import tonebench
from tests.support import serving
from tonebench import InputError
from tonebench.corpora import download, places
from tonebench.corpora.catalogue import catalogue


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, b"sound")
    return content.getvalue()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """What a server on loopback holds, by path. EMO-DB and EmoBox are looked for there."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(self.path, b"")
            self.send_response(200 if self.path in files else 404)
            self.send_header("Content-Length", str(len(content) + files.get("missing bytes", 0)))
            self.end_headers()
            self.wfile.write(content)

    with serving(Handler) as url:

        def offer(content):
            files["/emodb.zip"] = content
            checksum = hashlib.md5(content).hexdigest()
            archive = {
                "url": f"{url}/emodb.zip",
                "checksum": f"md5:{checksum}",
                "bytes": 40 * 10**6,
            }
            monkeypatch.setitem(
                catalogue(), "emodb", dataclasses.replace(catalogue()["emodb"], archive=archive)
            )
            return files

        monkeypatch.setattr(download, "EMOBOX_URL", url)
        monkeypatch.setattr(places, "CHECKOUT", None)
        monkeypatch.delenv("TONEBENCH_DATA", raising=False)
        monkeypatch.chdir(tmp_path)
        yield offer


def test_a_corpus_is_downloaded_only_on_request_after_its_licence_and_size(served, capsys):
    files = served(zipped("emodb/wav/03a01Fa.wav"))
    with pytest.raises(InputError, match="Pass --download"):
        tonebench.load("emodb")
    assert tonebench.load("emodb", download=True).clips["label"].tolist() == ["happy"]
    printed = capsys.readouterr().err
    assert printed.index("CC0") < printed.index("Downloading 40 MB")
    files.clear()
    assert len(tonebench.load("emodb", download=True).clips) == 1
    assert [path.name for path in Path("data/raw").iterdir()] == ["emodb"]


@pytest.mark.parametrize(
    ("content", "change", "cause"),
    [
        (zipped("a.wav"), {"/emodb.zip": zipped("b.wav")}, "does not have the checksum"),
        (zipped("a.wav"), {"missing bytes": 99}, "Cannot download"),
        (zipped("a.wav", "../../b.wav"), {}, "outside its folder"),
        (b"<html>", {}, "not a readable zip"),
    ],
    ids=range(4),
)
def test_a_bad_download_leaves_nothing(served, content, change, cause):
    served(content).update(change)
    with pytest.raises(InputError, match=cause):
        tonebench.load("emodb", download=True)
    assert sorted(map(str, Path().rglob("*"))) == ["data", "data/raw"]


def test_an_interrupted_unpacking_leaves_nothing(served, monkeypatch):
    def interrupted(archive, folder, members):
        archive.extract("a.wav", folder)
        raise KeyboardInterrupt

    served(zipped("a.wav", "b.wav"))
    monkeypatch.setattr(zipfile.ZipFile, "extractall", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tonebench.load("emodb", download=True)
    assert not any(Path("data/raw").iterdir())


def test_manifests_are_downloaded_fold_by_fold_and_never_in_part(served):
    files = served(zipped("03a01Fa.wav"))
    names = [f"fold_{k}/emodb_{side}_fold_{k}.jsonl" for k in (1, 2) for side in ("train", "test")]
    files.update(
        {f"/emodb/{name}": b'{"wav": "03a01Fa.wav", "emo": "happy"}' for name in names[:3]}
    )
    with pytest.raises(InputError, match="emodb_test_fold_2"):
        tonebench.load("emodb", split="emobox", download=True)
    assert not any(Path("data/raw/emobox").iterdir())
    files[f"/emodb/{names[3]}"] = files[f"/emodb/{names[0]}"]
    tonebench.load("emodb", split="emobox", download=True)
    assert all(Path("data/raw/emobox/emodb", name).is_file() for name in names)


def test_a_corpus_without_an_open_archive_says_where_to_get_it(served):
    with pytest.raises(InputError, match=r"no archive of IEMOCAP.*sail\.usc\.edu"):
        tonebench.load("iemocap", download=True)
