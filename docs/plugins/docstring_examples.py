"""A Griffe extension that shows a docstring's `Example:` section as code in the reference."""

import re
from typing import Any

import griffe

SECTION = re.compile(r"^Example:\n(    .*(?:\n+    .*)*)", re.M)


class FencedExamples(griffe.Extension):
    """Puts a Markdown fence around each example, which would otherwise be read as prose."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Rewrite the docstring of an object that was just loaded."""
        if obj.docstring:
            fenced = r"Example:\n    ```python\n\1\n    ```"
            obj.docstring.value = SECTION.sub(fenced, obj.docstring.value)
