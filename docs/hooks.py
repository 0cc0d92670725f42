"""What the manual's site needs beyond MkDocs: links into the repository, and doctests as code."""

import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_OUTWARD_LINK = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Copy each such file into the site. A link to a missing one is then reported as broken."""
    pages = [page.content_string for page in files.documentation_pages()]
    linked = {name for text in pages for name in _OUTWARD_LINK.findall(text)}
    if "reports/index.html" in linked:
        reports = [*_ROOT.glob("reports/*/report.html"), *_ROOT.glob("reports/*/results.json")]
        linked.update(path.relative_to(_ROOT).as_posix() for path in reports)
    for name in sorted(linked):
        if (_ROOT / name).is_file():
            files.append(File.generated(config, f"files/{name}", abs_src_path=str(_ROOT / name)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return _OUTWARD_LINK.sub(r"](files/\1", markdown)


class Doctests(griffe.Extension):
    """Griffe shows a doctest as code only under the heading `Examples`."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = text.replace("Example:\n    >>>", "Examples:\n    >>>")
