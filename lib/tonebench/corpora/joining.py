"""The one join: which clip each row of a table is about, by key and never by position."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.segments import read_times
from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES, VIDEO_SUFFIXES
from tonebench.tables import Table, map_distinct, positions
from tonebench.tables.text import normalise_unicode
from tonebench.wording import count, listing

NO_MATCH = -1
_EXTENSIONS = [suffix[1:] for suffix in (*SUFFIXES, *VIDEO_SUFFIXES, ".npy", ".npz", ".pt")]
_EXTENSION = rf"\.(?:{'|'.join(_EXTENSIONS)})$"
_MAX_FOLDERS = 8
_TIME_TOLERANCE = 0.02  # seconds, which covers a start and a duration rounded to two decimals
_TURN = r"^(?:dia|d)?(\d+)[_-](?:utt|u|turn|t)?_?(\d+)$|^(.+?)[_-](?:utt|turn)_?(\d+)$"


class Join(NamedTuple):
    """A table's rows, matched to a corpus's clips."""

    clips: np.ndarray  # for each row, the position of its clip, or NO_MATCH
    column: str  # the table's column that holds the keys
    inexact: np.ndarray  # the rows that do not spell their clip's id exactly

    @property
    def matched(self) -> np.ndarray:
        return self.clips != NO_MATCH


def match_keys(
    keys: pd.Series,
    clips: pd.DataFrame,
    source: str,
    *,
    are_paths: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> np.ndarray:
    """Find the clip that each key names: by id, else by the end of a path, else by number.

    Case and a file's extension are ignored. A key that fits several clips is refused.

    Args:
        keys: Ids or paths as someone wrote them, indexed by their row numbers.
        clips: A table with an `id` column, and perhaps a `path` column.
        source: The name of the keys' file, for the error message.
        are_paths: Whether to try the clips' paths before their ids.
        aliases: Parts of names that are known to be misspelt, with their right spellings.

    Returns:
        For each key, the position of its clip, or NO_MATCH.

    >>> clips = pd.DataFrame({"id": ["a/007", "a/008"]})
    >>> match_keys(pd.Series(["a/008", "C:/data/A/007.wav", "8", "9"]), clips, "").tolist()
    [1, 0, 1, -1]
    """
    exact = positions(keys, clips["id"])
    if (exact != NO_MATCH).all():
        return exact

    stems = _without_extension(keys)
    for alias, name in (aliases or {}).items():
        stems = stems.str.replace(alias.lower(), name.lower())
    columns = [name for name in ("id", "path") if name in clips]
    if are_paths or keys.str.lower().str.contains(_EXTENSION).any():
        columns.reverse()

    best = exact
    for column in columns:
        found, ambiguous = _match_endings(stems, _without_extension(clips[column]), exact)
        if ambiguous is not None:
            row, candidates = ambiguous
            raise InputError(
                f"{source}, row {keys.index[row]}: {keys.iloc[row]!r} could be any of the clips "
                f"{listing(map(repr, clips['id'][candidates]))}. Write each clip's whole id."
            )
        if (found != NO_MATCH).sum() > (best != NO_MATCH).sum():
            best = found
        if (best != NO_MATCH).all():
            break
    return best


def _without_extension(names: pd.Series) -> pd.Series:
    """Write each name as a lower-case relative path, without its extension."""
    paths = normalise_unicode(names, "NFC").reset_index(drop=True)
    paths = paths.str.lower().str.replace("\\", "/")
    paths = paths.str.replace(_EXTENSION, "", regex=True)
    return paths.str.replace(r"^(?:\.*/)+", "", regex=True).where(paths != "")


def _endings(keys: pd.Series, known: pd.Series) -> Iterator[tuple[int, pd.Series, pd.Series]]:
    """Yield both sides with ever fewer folders, then without zeros or words before numbers."""
    depths = [int(side.str.count("/").fillna(0).max()) for side in (keys, known)]
    for folders in range(min(_MAX_FOLDERS, *depths), -1, -1):
        ending = rf"^.*/((?:[^/]*/){{{folders}}}[^/]*)$"
        keys = keys.str.replace(ending, r"\1", regex=True)
        known = known.str.replace(ending, r"\1", regex=True)
        yield folders, keys, known
    number = r"^0*([0-9]+)(?:[.,]0+)?$"  # a spreadsheet turns 007 into 7 or 7.0
    keys = keys.str.replace(number, r"\1", regex=True)
    known = known.str.replace(number, r"\1", regex=True)
    yield 0, keys, known
    keys = keys.str.replace(_TURN, r"\1\3_\2\4", regex=True)  # dia2_utt3 is 2_3
    known = known.str.replace(_TURN, r"\1\3_\2\4", regex=True)
    yield 0, keys, known


def _match_endings(
    keys: pd.Series, known: pd.Series, exact: np.ndarray
) -> tuple[np.ndarray, tuple[int, np.ndarray] | None]:
    """Return each key's clip, and the first key that fits several with a mask of those clips."""
    found = exact.copy()
    key_depth = keys.str.count("/").to_numpy(float)
    known_depth = known.str.count("/").to_numpy(float)
    matched_with_folder = np.zeros(len(known), bool)
    matched_with_folder[exact[(exact != NO_MATCH) & (key_depth > 0)]] = True
    for folders, key_endings, known_endings in _endings(keys, known):
        clip = positions(key_endings, known_endings)
        fits = (found == NO_MATCH) & (clip != NO_MATCH)
        fits_several = known_endings.duplicated(keep=False).to_numpy()[clip]
        # train/7.wav is not test/7.wav, unless nothing else could be.
        in_other_folder = (key_depth > folders) & (known_depth[clip] > folders)
        fits &= ~(in_other_folder & (fits_several | matched_with_folder[clip]))
        if (fits & fits_several).any():
            row = int((fits & fits_several).argmax())
            return found, (row, (known_endings == key_endings.iloc[row]).to_numpy())
        found[fits] = clip[fits]
        matched_with_folder[clip[fits]] |= folders > 0
        if (found != NO_MATCH).all():
            break
    return found, None


def join(table: Table, corpus: Corpus) -> Join:
    """Match a table's rows to a corpus by its `id` or `path` column, whichever finds more.

    Where those name recordings with several clips, the times decide.
    """
    if table.kind == "list" and not corpus.by_position:
        return Join(np.full(len(table.rows), NO_MATCH), "id", np.zeros(len(table.rows), bool))
    if by_times := _join_segments(table, corpus):
        return by_times
    joins = [_join_column(table, name, corpus) for name in ("id", "path") if name in table.rows]
    best = max(joins, key=lambda found: found.matched.sum())
    for other in joins:
        table.refuse(
            other.matched & best.matched & (other.clips != best.clips),
            f"the id and the path are those of different clips. {table.advice('id')}",
        )
    return best


def _join_segments(table: Table, corpus: Corpus) -> Join | None:
    """Match rows by file, start and end. Return None where ids or files alone can do it."""
    rows = table.rows
    clips = corpus.clips
    if "start" not in rows or "start" not in clips:
        return None
    if "id" in rows and rows["id"].is_unique and rows["id"].isin(clips["id"]).any():
        return None
    column = "path" if "path" in rows else "id"
    files = clips.get("path", clips["id"])
    if files.is_unique and rows[column].is_unique:
        return None
    from scipy.spatial import KDTree  # slow to import

    file_numbers, names = pd.factorize(files)
    recordings = pd.DataFrame({"id": names}, dtype="str")
    keys = rows[column].drop_duplicates()
    found = match_keys(keys, recordings, table.source)
    if (found == NO_MATCH).all():
        return None
    known = clips.filter(["start", "end", "duration"]).astype("str").fillna("")
    known_points = _points(file_numbers, Table(known, corpus.name, table.folder))
    points = _points(found[positions(rows[column], keys)], table)
    distances, nearest = KDTree(known_points).query(points, k=2, p=np.inf)
    is_near = distances[:, 0] <= _TIME_TOLERANCE
    is_tied = is_near & np.isclose(distances[:, 0], distances[:, 1], rtol=0, atol=1e-6)
    table.refuse(is_tied, f"these times fit two clips of {corpus.name}. Give each clip's id.")
    if not is_near.any():
        raise InputError(
            f"{table.source} is about the recordings of {corpus.name}, but none of its rows starts "
            f"and ends within {_TIME_TOLERANCE} s of a clip. Times are in seconds. To answer for "
            "the labelled clips, give their table to `tonebench predict`."
        )
    return Join(np.where(is_near, nearest[:, 0], NO_MATCH), column, np.zeros(len(rows), bool))


def _points(file_numbers: np.ndarray, table: Table) -> np.ndarray:
    """Return each row's file, start and end. A whole file's times are -1."""
    times = read_times(table) or dict.fromkeys(("start", "end"), np.full(len(file_numbers), np.nan))
    return np.nan_to_num(np.column_stack([file_numbers, *times.values()]), nan=-1)


def _join_column(table: Table, column: str, corpus: Corpus) -> Join:
    keys = table.rows[column]
    exact = positions(keys, corpus.clips["id"])
    clips = exact
    if (exact == NO_MATCH).any():
        aliases = corpus.entry.layout.also_called if corpus.entry else None
        are_paths = column == "path"
        clips = match_keys(keys, corpus.clips, table.source, are_paths=are_paths, aliases=aliases)
    return Join(clips, column, inexact=clips != exact)


def join_corpora(table: Table, corpora: Sequence[Corpus]) -> dict[Corpus, Join]:
    """Join each row to one of several corpora, by its `corpus` column or else by its key.

    A corpus that no row is about is left out of the result.
    """
    stated = _stated_corpora(table, corpora)
    joins = {}
    for corpus in corpora:
        found = join(table, corpus)
        if stated is not None:
            found.clips[(stated != corpus.name).to_numpy()] = NO_MATCH
        if found.matched.any():
            joins[corpus] = found
    if len(joins) == 1 and stated is None:
        [(corpus, found)] = joins.items()
        _check_positions(table, corpus, found)
    return joins


def _stated_corpora(table: Table, corpora: Sequence[Corpus]) -> pd.Series | None:
    """Return the corpus that each row names, or None if no row names one of these."""
    if "corpus" not in table.rows:
        return None
    names = {corpus_key(corpus.name): corpus.name for corpus in corpora}
    titles = [corpus_key(corpus.title) for corpus in corpora]
    for title, corpus in zip(titles, corpora, strict=True):
        if titles.count(title) == 1:
            names.setdefault(title, corpus.name)
    stated = map_distinct(table.rows["corpus"], lambda cell: names.get(corpus_key(cell)))
    return stated if stated.notna().any() else None


def _check_positions(table: Table, corpus: Corpus, found: Join) -> None:
    """Where neither side has ids, one row too many or too few would shift all the rest."""
    if table.kind == "list" and len(table.rows) != len(corpus.clips):
        raise InputError(
            f"{table.source} has {count(len(table.rows), 'answer')} and {corpus.name} has "
            f"{count(len(corpus.clips), 'clip')}. Without ids, the two must be equally long."
        )
    if corpus.by_position:
        last = len(corpus.clips) - 1
        table.refuse(~found.matched, f"no such clip. Those of {corpus.name} are 0 to {last}.")
