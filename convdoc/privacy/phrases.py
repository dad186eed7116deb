"""Finds known details again, whatever their letter case and punctuation."""

from collections.abc import Iterator

from convdoc.privacy.detail import WORD, key_of
from convdoc.privacy.forms import number_groups

_MAX_WORDS = 12


class PhraseIndex:
    """A searchable set of phrases, each stored as its `key_of`."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._prefixes: set[str] = set()  # the first word, the first two, and so on

    def add(self, words: tuple[str, ...]) -> None:
        self._keys.add(key_of("".join(words)))
        self._prefixes.update("".join(words[:n]) for n in range(1, min(len(words), _MAX_WORDS)))

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yields the start, end and key of each occurrence of a phrase in the text."""
        if not self._keys:
            return
        words = list(WORD.finditer(text))
        found = set()
        for first, word in enumerate(words):
            joined = ""
            for last in words[first : first + _MAX_WORDS]:
                joined += last[0].casefold()
                if (key := joined[-10:] if joined.isdecimal() else joined) in self._keys:
                    found.add((word.start(), last.end(), key))
                if joined not in self._prefixes:
                    break
        for number in number_groups(text):  # the same digits may be grouped differently here
            if (key := key_of(number[0])) in self._keys:
                found.add((*number.span(), key))
        yield from sorted(found)
