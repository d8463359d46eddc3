"""Completes the OpenAPI schema, so that it explains every field."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

from edgefas._helpers.schema import Schema
from edgefas.server.answers import Refusal

_ATTRIBUTES = re.compile(r"^Attributes:\n((?:    .*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)
_BINARY = {"type": "string", "format": "binary"}
_FILES: dict[str, dict[str, Any]] = {
    "image": _BINARY,
    "video": _BINARY,
    "frames": {"type": "array", "items": _BINARY},
}


def refusals(causes: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Describe a route's refusals, for its `responses`.

    Args:
        causes: When each status is given.
    """
    return {status: {"model": Refusal, "description": cause} for status, cause in causes.items()}


def upload(kind: type[Schema], media_type: str) -> dict[str, Any]:
    """Describe the body of a route that reads its upload itself, for its `openapi_extra`.

    Args:
        kind: The body's fields, as they are in JSON.
        media_type: The type of a body that is only a file.
    """
    as_json, as_form = kind.model_json_schema(), kind.model_json_schema()
    # The options are listed under the query already, and one that is given twice is refused.
    as_form["properties"] = {
        name: _FILES[name] | {"description": field["description"]}
        for name, field in as_form["properties"].items()
        if name in _FILES
    }
    schemas = {"multipart/form-data": as_form, "application/json": as_json, media_type: _BINARY}
    content = {name: {"schema": schema} for name, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def _classes(annotation: Any) -> Iterator[type]:
    """Yield every class that a type is made of, and those of its fields."""
    for part in typing.get_args(annotation):
        yield from _classes(part)
    if isinstance(annotation, type) and not typing.get_args(annotation):
        yield annotation
        if dataclasses.is_dataclass(annotation):
            for field in typing.get_type_hints(annotation).values():
                yield from _classes(field)


def _attributes(kind: type) -> dict[str, str]:
    """Read the `Attributes:` sections of a class and of its bases, with JSON's word for None."""
    docs = (inspect.cleandoc(base.__doc__ or "") for base in reversed(kind.__mro__))
    return {
        name: re.sub(r"\bNone\b", "null", " ".join(text.split()))
        for section in _ATTRIBUTES.findall("\n\n".join(docs))
        for name, text in _ENTRY.findall(section)
    }


def explain_fields(schemas: dict[str, Any], answers: list[Any]) -> None:
    """Copy each field's description from its class's docstring, so that it is written once.

    Args:
        schemas: The OpenAPI document's schemas, by name. They are changed in place.
        answers: The types that the routes return.
    """
    for kind in {kind for answer in answers for kind in _classes(answer)}:
        if (schema := schemas.get(kind.__name__)) is None:
            continue
        described = _attributes(kind)
        summary = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
        if "enum" in schema:  # The rest of its first line is about Python.
            members = (f"- `{name.lower()}`: {text}" for name, text in described.items())
            schema["description"] = "\n".join([f"{summary.partition('. ')[0]}.\n", *members])
            continue
        schema["properties"].pop("deadline", None)  # It is left out of an event's JSON.
        schema.update(description=summary, required=list(schema["properties"]))
        for name, field in schema["properties"].items():
            field.pop("default", None)
            if name in described:
                field["description"] = described[name]
