"""Read loosely written settings: YAML or JSON documents, NAME=VALUE pairs, and a model's JSON."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from tonebench.errors import InputError
from tonebench.tables.formats import read_text
from tonebench.tables.grid import MAX_DEPTH

MAX_BYTES = 1_000_000  # of a file of settings
MAX_CHARACTERS = 200_000  # of a text that is searched for a JSON object

# Freshly parsed YAML or JSON. Whoever reads it checks its shape.
Document: TypeAlias = Any
Pairs: TypeAlias = str | Sequence[str] | Mapping[str, str] | Mapping[int, str] | None


def read_document(path: Path) -> Document:
    """Read a YAML or JSON file, with every scalar as text."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a file of settings.")
    return parse_document(read_text(content, str(path)), str(path))


def parse_document(text: str, source: str) -> Document:
    """Parse YAML or JSON, with every scalar as text. Documents parted by --- make a list."""
    if _starts_like_json(text):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
    text = text.replace(":\xa0", ": ")
    try:
        documents = [document for document in yaml.load_all(text, _TextLoader) if document != ""]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{source}{where}: cannot be read as YAML or JSON: {problem}.") from error
    if not documents:
        raise InputError(f"{source} holds no YAML documents.")
    return documents if len(documents) > 1 else documents[0]


def _starts_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `007` and `no` reach the declared type unchanged.

    It refuses deep nesting, aliases and repeated keys.
    """

    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it nests over {MAX_DEPTH} levels deep, the limit")
        if self.check_event(yaml.AliasEvent):  # a few can expand to any size
            raise yaml.YAMLError("aliases (*name) are not read, so write the value out")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_scalar(self, node: yaml.Node) -> str:
        # JSON escapes an emoji as two surrogates, which YAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def construct_mapping(
        self, node: yaml.MappingNode, deep: bool = False
    ) -> dict[Hashable, object]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        return mapping


def read_pairs(value: Pairs, option: str, plain_values: bool = False) -> list[tuple[str, str]]:
    """Read a mapping, or items written NAME=VALUE. An item without a name gets the empty one.

    With `plain_values` it is the name, and not the value, that may hold an equals sign.

    >>> read_pairs("a=1, b", "--x"), read_pairs(["a=1,b=2", "c=3,4"], "--x")
    ([('a', '1'), ('', 'b')], [('a', '1'), ('b', '2'), ('c', '3,4')])
    """
    if value is None:
        return []
    if isinstance(value, str):
        items = parse_document(value, option) if _starts_like_json(value) else value.split(",")
    else:
        items = value
    if isinstance(items, Mapping):
        raw_pairs = list(items.items())
    else:
        raw_pairs = [pair for item in items for pair in _split_item(item, plain_values)]

    pairs = []
    for name, item in raw_pairs:
        if not isinstance(item, str | int):
            raise InputError(f"{option} takes NAME=VALUE with text for a value, not {item!r}.")
        pairs.append((str(name).strip(), str(item).strip()))
    names = [name for name, _ in pairs if name]
    if len(set(names)) < len(names):
        raise InputError(f"{option} gives {max(names, key=names.count)!r} twice.")
    return [] if pairs == [("", "")] else pairs


def _split_item(item: object, plain_values: bool) -> list[tuple[str, object]]:
    """Split an item into pairs. Commas part pairs only if every part has an equals sign."""
    if not isinstance(item, str):
        return [("", item)]
    parts = item.split(",")
    if not all("=" in part for part in parts):
        parts = [item]
    pattern = "(.+)=(.*)" if plain_values else "(.+?)=(.*)"
    pairs: list[tuple[str, object]] = []
    for part in parts:
        match = re.fullmatch(pattern, part.strip(), re.DOTALL)
        pairs.append((match[1], match[2]) if match else ("", part))
    return pairs


def extract_json_object(text: str) -> dict[str, Document] | None:
    """Return the one JSON object in a text, even inside a code fence or prose.

    Its keys are put in lower case. None means that there is no object, several, or a broken one.

    >>> extract_json_object('```json\\n{"a": {"b": 1}}\\n```')
    {'a': {'b': 1}}
    >>> extract_json_object('{"a": 1} or {"a": 2}')
    """
    if "{" not in text or len(text) > MAX_CHARACTERS:
        return None
    decoder = json.JSONDecoder(object_pairs_hook=_object_with_folded_keys, strict=False)
    try:
        json_object, end = decoder.raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None
    return None if "{" in text[end:] else json_object


def _object_with_folded_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Build an object whose keys have no case or outer spaces. Refuse a repeated key."""
    json_object = {name.strip().casefold(): value for name, value in pairs}
    if len(json_object) < len(pairs):
        raise ValueError("a key is given twice")
    return json_object
