"""A MkDocs hook that brings the README, and each file outside docs/ that is linked, into the site.

The pages are written for the repository, where a link may lead anywhere. Here such a file becomes
a page under `repository/`, the README becomes the home page, and the links follow them.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
# Code is matched too, so that something in it that looks like a link is passed over.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|(?<=\]\()(?P<path>[^)#:\s]+)(?=[)#])", re.S)


def _site_path(path: str) -> str:
    """Return where a file of the repository lies in the site's sources."""
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def _as_page(path: str) -> tuple[str, list[str]]:
    """Return a file as the site's Markdown, and the repository's files that it links to."""
    text, linked = (ROOT / path).read_text(encoding="utf-8"), []
    if not path.endswith(".md"):
        return f"# {path}\n\n````{Path(path).suffix[1:] or 'text'}\n{text}````\n", linked

    def follow(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match["path"]))
        linked.append(target)
        return posixpath.relpath(_site_path(target), posixpath.dirname(_site_path(path)) or ".")

    return CODE_OR_LINK.sub(follow, text), linked


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Rewrite each page's links, and add the files that they lead to."""
    paths = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in paths:  # The list grows while it is read.
        text, linked = _as_page(path)
        if page := files.get_file_from_path(_site_path(path)):
            page.content_string = text
        else:
            files.append(File.generated(config, _site_path(path), content=text))
        for target in linked:
            # A missing file is left out, so that MkDocs reports the link.
            if target not in paths and not target.startswith("docs/") and (ROOT / target).is_file():
                paths.append(target)
    return files
