"""Fetching an open corpus or EmoBox's manifests. A folder appears whole or not at all."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.errors import InputError
from tonebench.progress import Bar, say
from tonebench.wording import first_line

RAW = Path("data/raw")
EMOBOX_URL = "https://raw.githubusercontent.com/emo-box/EmoBox/main/data"
MAX_UNPACKED_BYTES = 50 * 10**9

_TIMEOUT_SECONDS = 60
_MAX_FOLDS = 50


def download_corpus(entry: CatalogueEntry) -> Path:
    if not entry.archive:
        raise InputError(
            f"tonebench knows no archive of {entry.title} with a checksum. Get it from "
            f"{entry.source} ({entry.licence}) and unpack it into {RAW / entry.name}."
        )
    url, size = entry.archive["url"], entry.archive["bytes"]
    say(f"{entry.title}: {entry.licence}. Cite {entry.credit}.")
    say(f"Downloading {size / 1e6:,.0f} MB from {url}")
    with staged(RAW / entry.name) as folder:
        _fetch(url, archive := folder.parent / "archive", entry.archive["checksum"])
        _unpack(archive, folder, url)
    return RAW / entry.name


def download_manifests(entry: CatalogueEntry) -> Path:
    """EmoBox publishes no checksums, so each run records a hash of its folds instead."""
    name = entry.emobox
    say(
        "EmoBox: MIT licence. Cite Ma et al. 2024, arXiv:2406.07162.\nDownloading its lists for "
        f"{entry.title}, about 300 bytes a clip and fold, from {EMOBOX_URL}/{name}"
    )

    def fetched(file: str, required: bool) -> bool:
        return _fetch(f"{EMOBOX_URL}/{name}/{file}", folder / file, None, required)

    with staged(RAW / "emobox" / name) as folder:
        fetched("label_map.json", required=False)
        for k in count(1):
            if k > _MAX_FOLDS or not fetched(f"fold_{k}/{name}_train_fold_{k}.jsonl", k == 1):
                break
            fetched(f"fold_{k}/{name}_test_fold_{k}.jsonl", required=True)
    return RAW / "emobox" / name


def download_lists(url: str, names: list[str], destination: Path) -> Path:
    with staged(destination) as folder:
        for name in names:
            _fetch(f"{url}/{name}", folder / name, None)
    return destination


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=destination.parent) as scratch:
            folder = Path(scratch, "content")
            folder.mkdir()
            yield folder
            folder.rename(destination)
    except OSError as error:
        raise InputError(f"Cannot write {destination}: {error.strerror}.") from error


def _fetch(url: str, target: Path, checksum: str | None, required: bool = True) -> bool:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    with Bar(total=1, desc=PurePosixPath(url).name, delay=1, unit_scale=True) as bar:
        downloader = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader)
        except requests.RequestException as error:
            if not required and getattr(error.response, "status_code", None) == 404:
                return False
            raise InputError(
                f"Cannot download {url}: {first_line(error)}. Nothing was kept."
            ) from error
        except ValueError as error:
            raise InputError(
                f"{url} does not have the checksum {checksum}. Nothing was kept."
            ) from error
    return True


def _unpack(archive: Path, folder: Path, url: str) -> None:
    """zipfile makes no links, and unpacks no more of a member than its stated size."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for name in opened.namelist():
                path = PurePosixPath(name.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(
                        f"{url} holds {name!r}, which would unpack outside its folder."
                    )
            if sum(member.file_size for member in opened.filelist) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{url} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB, the limit."
                )
            opened.extractall(folder, Bar(opened.filelist, desc="Unpacking", delay=1))
    except zipfile.BadZipFile as error:
        raise InputError(f"{url} is not a readable zip archive: {first_line(error)}.") from error


_AT_ONCE = 8


def fetch_files(repository: str, files: Sequence[str], folder: Path) -> None:
    """Into the same paths under `folder`. Each file appears whole, so a rerun resumes."""
    from huggingface_hub import hf_hub_download, utils

    def fetch(file: str) -> None:
        try:
            hf_hub_download(repository, file, repo_type="dataset", local_dir=folder)
        except Exception as error:  # the client's errors follow whichever HTTP library it uses
            raise InputError(
                f"Cannot download {file} of {repository}: {first_line(error.__cause__ or error)}. "
                f"What has arrived is kept in {folder}."
            ) from error

    had_bars = not utils.are_progress_bars_disabled()
    utils.disable_progress_bars()
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for _ in Bar(pool.map(fetch, files), total=len(files), desc="Downloading", delay=1):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
        if had_bars:
            utils.enable_progress_bars()
