"""Downloading one file from the Hugging Face hub, with the true cause when that fails."""

from contextlib import suppress
from pathlib import Path

from tonebench.errors import InputError
from tonebench.progress import Bar, quiet
from tonebench.wording import first_line

_TOKEN_ADVICE = "set HF_TOKEN or run `hf auth login`"


class NotOnHub(InputError):
    """The hub answered, and shows no such model or file."""


class HubUnreachable(InputError):
    """The file is not in the cache, and the hub gave no answer."""


def download(repository: str, file: str, revision: str | None) -> Path:
    """Return the path of a model's file in the hub's cache, where it is put if it is missing."""
    with quiet():
        from huggingface_hub import hf_hub_download

        try:
            if not _is_cached(repository, file, revision):
                _ask_once(repository, file, revision)
            path = hf_hub_download(repository, file, revision=revision, tqdm_class=_DownloadBar)
        except Exception as error:  # the client's errors follow whichever HTTP library it uses
            error_class, cause = _explain(error)
            raise error_class(f"Cannot get the model {repository}: {cause}") from error
    return Path(path)


def download_any(repository: str, files: list[str], revision: str | None) -> Path:
    """Download the first of these files that exists. One in the cache is tried before the rest."""
    *others, last = sorted(files, key=lambda file: not _is_cached(repository, file, revision))
    for file in others:
        with suppress(NotOnHub):
            return download(repository, file, revision)
    return download(repository, last, revision)


def fetch(repository: str, file: str, revision: str) -> bool:
    """Download a file that a model may lack, and return whether it has it."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    if try_to_load_from_cache(repository, file, revision=revision) is _CACHED_NO_EXIST:
        return False
    try:
        download(repository, file, revision)
    except NotOnHub:
        return False
    return True


def _is_cached(repository: str, file: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # a malformed id, which the download explains
        return isinstance(try_to_load_from_cache(repository, file, revision=revision), str)
    return False


def _ask_once(repository: str, file: str, revision: str | None) -> None:
    """Fail now if the hub is out of reach or limits our rate, which a download would wait out."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(hf_hub_url(repository, file, revision=revision))
    except HfHubHTTPError as error:
        if error.response.status_code == 429:
            raise


def _explain(error: Exception) -> tuple[type[InputError], str]:
    """Return the kind of a failed download, and its cause with what to do."""
    from huggingface_hub import constants, errors, get_token

    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
    if isinstance(cause, errors.HFValidationError):
        return InputError, "it is neither a folder nor a hub id such as openai/whisper-tiny."
    if isinstance(cause, errors.GatedRepoError):
        advice = "wait until access is granted" if get_token() else _TOKEN_ADVICE
        return InputError, f"it is gated. Accept its terms on its page on the hub, and {advice}."
    if isinstance(cause, errors.RevisionNotFoundError):
        return InputError, "the hub no longer has the revision that is needed."
    if isinstance(cause, errors.EntryNotFoundError):
        return NotOnHub, "it is on the hub, and lacks a file that is needed, such as config.json."
    if status == 429:
        advice = "" if get_token() else f" For a higher limit, {_TOKEN_ADVICE}."
        return InputError, f"the hub limits your rate (HTTP 429). Try in a few minutes.{advice}"
    if status == 401 and get_token():
        return InputError, f"the hub refuses your token (HTTP 401). To renew it, {_TOKEN_ADVICE}."
    if status in (401, 403, 404):
        # The hub answers alike for a model that is private and for one that does not exist.
        advice = f"If it is private, {_TOKEN_ADVICE}."
        if get_token():
            advice = "If it is private, your token has no access to it."
        return NotOnHub, (
            f"it is not a folder, and the Hugging Face hub has no such public model (HTTP "
            f"{status}). Check the spelling. {advice}"
        )
    if status:
        return InputError, f"the hub has a fault (HTTP {status}). Try again later."
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return HubUnreachable, "it is not on this machine, and HF_HUB_OFFLINE forbids a download."
    if isinstance(cause, OSError) and cause.strerror and not isinstance(cause, ConnectionError):
        return InputError, (
            f"cannot write to {constants.HF_HUB_CACHE}: {cause.strerror}. Set HF_HOME to a folder "
            "with room that you can write to."
        )
    return HubUnreachable, (
        f"it is not on this machine, and the Hugging Face hub cannot be reached "
        f"({first_line(cause or error)}). Connect once, or name a folder that holds it."
    )


class _DownloadBar(Bar):
    """A progress bar that shows only for a download that takes a while."""

    def __init__(self, *args: object, **options: object) -> None:
        options.pop("name", None)  # some versions of the hub client pass one; tqdm takes none
        super().__init__(*args, delay=1, **options)
