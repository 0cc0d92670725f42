"""A folder for each class, perhaps inside one for each split: a Hugging Face audio folder."""

from pathlib import Path

import pandas as pd

from tonebench.corpora.corpus import Corpus
from tonebench.corpora.own_table import LoadOptions, read_own_table
from tonebench.corpora.splits import ROLES
from tonebench.labels import is_known


def read_class_folders(folder: Path, files: list[Path], reading: LoadOptions) -> Corpus | None:
    """None unless one level of folders is mostly named after emotions. They might be speakers."""
    below = [path.relative_to(folder).parts[:-1] for path in files]
    if not below or not all(below):
        return None
    levels = pd.DataFrame(below)
    clips = pd.DataFrame({"path": [str(path.absolute()) for path in files]})
    for _, names in levels.dropna(axis="columns").items():
        distinct = names.unique()
        if all(name.casefold() in ROLES for name in distinct):
            clips["split"] = names
        elif len(distinct) > 1 and 2 * sum(map(is_known, distinct)) >= len(distinct):
            clips["label"] = names
    return read_own_table(clips, folder.resolve().name, reading) if "label" in clips else None
