"""Normalizes the names of a record's fields, however they are spelt or nested."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

_MAX_PATH = 5  # the most parts in a nested field's dotted name


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in record.items()}


def normalize_key(name: str) -> str:
    """Returns a name in lower case, without accents, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name.casefold()))


def flattened(record: Mapping[str, Any], depth: int = _MAX_PATH) -> dict[str, Any]:
    """Flattens nested objects into fields with dotted names, such as `author.role`."""
    if isinstance(record, dict) and dict not in map(type, record.values()):
        return record
    fields = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth > 1:
            inner = flattened(lowered(value), depth - 1)
            fields.update({f"{key}.{path}": item for path, item in inner.items()})
        else:
            fields[key] = value
    return fields
