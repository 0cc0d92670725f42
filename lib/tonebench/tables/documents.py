"""Settings that users write by hand: YAML or JSON documents, and NAME=VALUE pairs."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from tonebench.errors import InputError
from tonebench.tables.encoding import decode

MAX_BYTES = 1_000_000
MAX_DEPTH = 32

Pairs: TypeAlias = str | Sequence[str] | Mapping[Any, str] | None


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a file of settings.")
    return parse_document(decode(content, str(path)), str(path))


def read_pairs(value: Pairs, option: str, plain_values: bool = False) -> list[tuple[str, str]]:
    """A mapping, or items written NAME=VALUE. An item without a name gets the empty one.

    With `plain_values` it is the name, and not the value, that may hold an equals sign.

    >>> read_pairs("a=1, b", "--x"), read_pairs(["a=1,b=2", "c=3,4"], "--x")
    ([('a', '1'), ('', 'b')], [('a', '1'), ('b', '2'), ('c', '3,4')])
    """
    if isinstance(value, str):
        is_document = value.lstrip().startswith(("{", "["))
        value = parse_document(value, option) if is_document else value.split(",")
    if isinstance(value, Mapping):
        pairs = [(str(name), item) for name, item in value.items()]
    else:
        form = re.compile("(.+)=(.*)" if plain_values else "(.+?)=(.*)", re.DOTALL)
        pairs = []
        for item in [] if value is None else value:
            parts = item.split(",") if isinstance(item, str) else []
            for part in parts if parts and all("=" in part for part in parts) else [item]:
                match = form.fullmatch(part.strip()) if isinstance(part, str) else None
                pairs.append((match[1], match[2]) if match else ("", part))
    for _, item in pairs:
        if not isinstance(item, str | int):
            raise InputError(f"{option} takes NAME=VALUE with text for a value, not {item!r}.")
    pairs = [(name.strip(), str(item).strip()) for name, item in pairs]
    names = [name for name, _ in pairs if name]
    if len(set(names)) < len(names):
        raise InputError(f"{option} gives {max(names, key=names.count)!r} twice.")
    return [] if pairs == [("", "")] else pairs


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `007` and `no` reach the declared type unchanged."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it nests over {MAX_DEPTH} levels deep, the limit")
        if self.check_event(yaml.AliasEvent):  # a few can expand to any size
            raise yaml.YAMLError("aliases (*name) are not read, so write the value out")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        # JSON escapes an emoji as two surrogates, which YAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        return mapping


def parse_document(text: str, source: str) -> Any:
    """Several documents, parted by ---, make a list."""
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
    text = text.replace(":\xa0", ": ")
    try:
        documents = [d for d in yaml.load_all(text, Loader=_TextLoader) if d != ""]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{source}{where}: cannot be read as YAML or JSON: {problem}.") from error
    if not documents:
        raise InputError(f"{source} holds no YAML documents.")
    return documents if len(documents) > 1 else documents[0]


MAX_CHARACTERS = 200_000


def extract_json_object(text: str) -> dict[str, Any] | None:
    """Also inside a code fence or prose. None if there are several, or if one is broken.

    >>> extract_json_object('```json\\n{"a": {"b": 1}}\\n```')
    {'a': {'b': 1}}
    >>> extract_json_object('{"a": 1} or {"a": 2}')
    """
    if (start := text.find("{")) < 0 or len(text) > MAX_CHARACTERS:
        return None
    try:
        found, end = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False).raw_decode(
            text, start
        )
    except (ValueError, RecursionError):
        return None
    return None if "{" in text[end:] else found


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {name.strip().casefold(): value for name, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a key is given twice")
    return found
