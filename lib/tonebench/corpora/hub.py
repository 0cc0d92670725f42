"""Single files of a Hugging Face dataset that is too large to fetch whole."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tonebench.errors import InputError
from tonebench.progress import Bar
from tonebench.wording import first_line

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
