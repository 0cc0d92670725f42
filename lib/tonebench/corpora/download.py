"""Downloading corpora and unpacking their archives. A folder appears whole or not at all."""

import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from tonebench.cache import cache_folder, hash_of
from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.files import MAX_FILES, is_clutter
from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES, VIDEO_SUFFIXES
from tonebench.progress import Bar, say
from tonebench.wording import first_line

RAW = Path("data/raw")
EMOBOX_URL = "https://raw.githubusercontent.com/emo-box/EmoBox/main/data"

_TIMEOUT_SECONDS = 60
_PARALLEL_DOWNLOADS = 8
_MAX_FOLDS = 50
_MAX_UNZIPPED_BYTES = 50 * 10**9
# A tar archive may unpack to this many times its size, and this many bytes more.
_MAX_TAR_GROWTH = 20
_SPARE_TAR_BYTES = 10**8


def download_corpus(entry: CatalogueEntry) -> Path:
    """Download an open corpus, check its checksum, and return the folder that it is unzipped in."""
    destination = RAW / entry.name
    if not entry.archive:
        raise InputError(
            f"tonebench knows no archive of {entry.title} with a checksum. Get it from "
            f"{entry.source} ({entry.licence}) and unpack it into {destination}."
        )
    url = entry.archive["url"]
    say(f"{entry.title}: {entry.licence}. Cite {entry.credit}.")
    say(f"Downloading {entry.archive['bytes'] / 1e6:,.0f} MB from {url}")
    with _staged(destination) as folder:
        archive = folder.parent / "archive"
        _fetch(url, archive, entry.archive["checksum"])
        _unzip(archive, folder, url)
    return destination


def download_manifests(entry: CatalogueEntry) -> Path:
    """Download EmoBox's manifests for a corpus, and return their folder.

    EmoBox publishes no checksums, so each run records a hash of its folds instead.
    """
    name = entry.emobox
    url = f"{EMOBOX_URL}/{name}"
    destination = RAW / "emobox" / name
    say(
        "EmoBox: MIT licence. Cite Ma et al. 2024, arXiv:2406.07162.\nDownloading its lists for "
        f"{entry.title}, about 300 bytes a clip and fold, from {url}"
    )
    with _staged(destination) as folder:
        _fetch(f"{url}/label_map.json", folder / "label_map.json", required=False)
        for fold in range(1, _MAX_FOLDS + 1):
            train = f"fold_{fold}/{name}_train_fold_{fold}.jsonl"
            test = f"fold_{fold}/{name}_test_fold_{fold}.jsonl"
            if not _fetch(f"{url}/{train}", folder / train, required=fold == 1):
                break
            _fetch(f"{url}/{test}", folder / test)
    return destination


def download_lists(url: str, names: list[str], destination: Path) -> Path:
    """Download the named files under a URL into a new folder, and return that folder."""
    with _staged(destination) as folder:
        for name in names:
            _fetch(f"{url}/{name}", folder / name)
    return destination


def fetch_files(repository: str, files: Sequence[str], folder: Path) -> None:
    """Download files of a Hugging Face dataset to the same paths under `folder`.

    Each file appears whole, so a rerun resumes.
    """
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
    pool = ThreadPoolExecutor(_PARALLEL_DOWNLOADS)
    try:
        for _ in Bar(pool.map(fetch, files), total=len(files), desc="Downloading", delay=1):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
        if had_bars:
            utils.enable_progress_bars()


def unpack_media(archive: Path) -> Path:
    """Unpack the audio and video in a tar archive into the cache, once, and return their folder."""
    stat = archive.stat()
    key = hash_of([os.path.realpath(archive), stat.st_size, stat.st_mtime_ns])[:32]
    destination = cache_folder().absolute() / "unpacked" / key
    if destination.is_dir():
        return destination
    say(f"Unpacking {archive.name} into the cache")
    with _staged(destination) as folder:
        try:
            _untar_media(archive, folder, _MAX_TAR_GROWTH * stat.st_size + _SPARE_TAR_BYTES)
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise InputError(
                f"{archive} is damaged, or a Git LFS pointer: {first_line(error)}."
            ) from error
    return destination


@contextmanager
def _staged(destination: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `destination` only if the block finishes."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=destination.parent) as scratch:
            folder = Path(scratch, "content")
            folder.mkdir()
            yield folder
            folder.rename(destination)
    except OSError as error:
        raise InputError(f"Cannot write {destination}: {error.strerror}.") from error


def _fetch(url: str, target: Path, checksum: str | None = None, required: bool = True) -> bool:
    """Download one file. Return False if it is not required and the server does not have it."""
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


def _unzip(archive: Path, folder: Path, url: str) -> None:
    """Unzip an archive, unless it would write outside the folder or is too large.

    zipfile makes no links, and unpacks no more of a member than its stated size.
    """
    try:
        with zipfile.ZipFile(archive) as opened:
            for name in opened.namelist():
                path = PurePosixPath(name.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(
                        f"{url} holds {name!r}, which would unpack outside its folder."
                    )
            if sum(member.file_size for member in opened.filelist) > _MAX_UNZIPPED_BYTES:
                raise InputError(
                    f"{url} unpacks to over {_MAX_UNZIPPED_BYTES // 10**9} GB, the limit."
                )
            opened.extractall(folder, Bar(opened.filelist, desc="Unpacking", delay=1))
    except zipfile.BadZipFile as error:
        raise InputError(f"{url} is not a readable zip archive: {first_line(error)}.") from error


def _untar_media(archive: Path, folder: Path, max_bytes: int) -> None:
    """Copy the media out under their file names alone, so that none can land outside the folder."""
    total_bytes = 0
    with tarfile.open(archive) as opened:
        for number, member in enumerate(opened):
            total_bytes += member.size
            if total_bytes > max_bytes or number == MAX_FILES:
                raise InputError(
                    f"{archive} unpacks to over {_MAX_TAR_GROWTH} times its size, or to over "
                    f"{MAX_FILES:,} files, the limits."
                )
            name = PurePosixPath(member.name.replace("\\", "/").replace(":", "/")).name
            is_media = name.lower().endswith(SUFFIXES + VIDEO_SUFFIXES) and not is_clutter(name)
            if not is_media or not member.isfile():
                continue
            if content := opened.extractfile(member):
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
