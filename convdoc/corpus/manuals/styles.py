"""Which elements a page's attributes and styles strike out or hide.

Of a style sheet, only rules with one plain selector count, such as `.old`, `span.old` or `#old`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import tinycss2

Attributes = Mapping[str, str | None]
_STRUCK_CLASS = re.compile(r"(?:text-decoration-|text-)?(?:line-through|strike(?:-?through)?)")
# A click unfolds these, so their text belongs to the page.
_FOLDED = re.compile(r"accordion|collaps|panel|\btab(?:\b|content)|answer|faq|until-found", re.I)
_WHOLE_PAGE = {"html", "body", "main"}  # hidden only while a page loads
_NAMED = re.compile(r"[.#][\w-]+")
_HIDING = {("display", "none"), ("visibility", "hidden"), ("visibility", "collapse")}


def _effects(block: Any) -> frozenset[str]:
    """Returns which of "struck", "hidden" and "shown" a block of CSS declarations sets."""
    found = set()
    for item in tinycss2.parse_blocks_contents(block):
        if item.type == "declaration":
            values = {token.lower_value for token in item.value if token.type == "ident"}
            if item.lower_name.startswith("text-decoration") and "line-through" in values:
                found.add("struck")
            elif item.lower_name in ("display", "visibility"):
                hides = any((item.lower_name, value) in _HIDING for value in values)
                found.add("hidden" if hides else "shown")
    return frozenset(found)


_inline_effects = lru_cache(maxsize=1024)(_effects)


class Styles:
    """The rules in a page's style sheets that strike out, hide or show elements."""

    def __init__(self) -> None:
        self._struck: set[str] = set()  # selectors
        self._hidden: set[str] = set()
        self._shown: set[str] = set()  # classes and ids that some state or screen shows

    def add_sheet(self, sheet: str) -> None:
        for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True):
            if rule.type == "at-rule" and rule.content:  # it holds for some screens only
                self._shown.update(_NAMED.findall(tinycss2.serialize(rule.content)))
            elif rule.type == "qualified-rule":
                effects = _effects(rule.content)
                for selector in map(str.strip, tinycss2.serialize(rule.prelude).split(",")):
                    if "struck" in effects:
                        self._struck.add(selector)
                    if "hidden" in effects and _NAMED.search(selector):
                        self._hidden.add(selector)
                    elif "shown" in effects:
                        self._shown.update(_NAMED.findall(selector))

    def leave_out(self, tag: str, attributes: Attributes) -> bool:
        """Whether an element is struck out, or is hidden and cannot be unfolded by a click."""
        if tag in _WHOLE_PAGE or not (attributes or self._struck):
            return False
        classes = (attributes.get("class") or "").split()
        names = {f"#{attributes.get('id') or ''}", *(f".{name}" for name in classes)}
        selectors = {tag, *names, *(tag + name for name in names)}
        inline = _inline_effects(attributes.get("style") or "")
        if (
            "struck" in inline
            or selectors & self._struck
            or any(map(_STRUCK_CLASS.fullmatch, classes))
        ):
            return True
        by_sheet = selectors & self._hidden and not names & self._shown and "shown" not in inline
        if not (by_sheet or "hidden" in inline or "hidden" in attributes):
            return False
        marks = " ".join(attributes.get(name) or "" for name in ("class", "id", "role", "hidden"))
        return not _FOLDED.search(marks)
