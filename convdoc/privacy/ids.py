"""Masks conversation and turn ids, since exports use names, handles and phone numbers as ids.

An id is kept if all of it is known to be harmless, so that pages can still name their tickets.
"""

import re
from collections import Counter
from collections.abc import Container

from stdnum import luhn

from convdoc.corpus.formats.fields import hash_id
from convdoc.corpus.records import Conversation
from convdoc.privacy.detail import key_of

_HASH = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])[\da-f]{16,64}", re.I)
_LETTERS, _DIGITS = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")
_GENERIC = {"c", "case", "chat", "conv", "conversation", "id", "session", "t", "thread", "ticket"}
_PREFIX_SHARE = 0.2  # a word in this share of all ids is the export's own prefix
_PREFIX_COUNT = 5
_PHONE_DIGITS, _CARD_DIGITS = range(10, 14), range(14, 17)


class IdMasker:
    """Keeps harmless ids, hashes other conversation ids, and renumbers other turn ids."""

    def __init__(self) -> None:
        self._words, self._ids = Counter[str](), 0

    def notice(self, name: str) -> None:
        """Counts the words in a conversation's id. Call this for every id before masking any."""
        self._words.update(set(_LETTERS.findall(_HASH.sub("", name).casefold())))
        self._ids += 1

    def _is_prefix(self, word: str) -> bool:
        return word in _GENERIC or self._words[word] >= max(
            _PREFIX_SHARE * self._ids, _PREFIX_COUNT
        )

    def _is_harmless(self, name: str, details: Container[str]) -> bool:
        """Whether the id has only prefixes, hashes and numbers, and none of them is personal."""
        rest = _HASH.sub("", name).casefold()
        words, numbers = _LETTERS.findall(rest), _DIGITS.findall(rest)
        digits = "".join(numbers)
        written_as_phone = len(numbers) > 1 or re.search(r"(?<!\d)0|\+", rest)
        phone_like = len(digits) in _PHONE_DIGITS or (len(digits) > 6 and written_as_phone)
        card = len(digits) in _CARD_DIGITS and luhn.is_valid(digits)
        parts = [key_of(name), *words, *(key_of(number) for number in numbers if len(number) > 3)]
        personal = phone_like or card or "@" in rest or any(part in details for part in parts)
        return all(map(self._is_prefix, words)) and not personal

    def conversation_id(self, conversation: Conversation, details: Container[str]) -> str:
        """Returns the id if it is harmless, and otherwise a hash. `details` has the keys of the
        conversation's personal details."""
        if self._is_harmless(name := conversation["id"], details):
            return name
        # The hash includes the text, since a hashed number alone could be found by brute force.
        return hash_id(name + "".join(turn["text"] for turn in conversation["turns"]))

    def turn_ids(self, conversation: Conversation, details: Container[str]) -> list[str]:
        """Returns the turn ids unchanged if all are harmless, and otherwise numbers from 1."""
        names = [turn["id"] for turn in conversation["turns"]]
        are_counters = all(name.isdecimal() and len(name) < 5 for name in names)
        if are_counters or all(self._is_harmless(name, details) for name in names):
            return names
        return [str(number) for number in range(1, len(names) + 1)]
