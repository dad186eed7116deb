"""Corpus-wide statistics that decide whether a detail is personal, public or an ordinary word.

A string that one customer brought up is personal wherever it appears. A string that experts bring
up with many customers is the company's. A word that is seldom tagged where it occurs is an ordinary
word or a brand, and must not be masked in other conversations.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from convdoc.corpus.records import Conversation, Utterance
from convdoc.privacy.cues import NO_NAMES, greeted_word, said_to_be_theirs
from convdoc.privacy.detail import Detail, Kind, key_of, texts_of, words_of
from convdoc.privacy.ids import IdMasker
from convdoc.privacy.phrases import PhraseIndex

Detected = tuple[Conversation, list[list[Detail]]]  # a conversation and each text's details
Phrase = tuple[str, ...]

_PUBLIC_CONVERSATIONS = 3  # a detail is public once experts bring it up in this many
_PUBLIC_NAME_CONVERSATIONS = 5
_ORDINARY_CONVERSATIONS = 10  # a word's tag rate counts only if it occurs in this many
_LARGE_CORPUS = 50  # conversations, among which a company's contact should recur
_MIN_TAGGED_SHARE = 0.3
_DISTINCTIVE_LENGTH = 6  # a shorter number or secret occurs elsewhere by chance
_TEAM = re.compile(r"\b(?:team|support|(?:help)?desk|bot|service|department)\b", re.I)
_THREE_WORDS_BEFORE = re.compile(r"(?:\w+ ){3}\Z")
_WORD_AFTER = re.compile(r" \w")


def phrases_in(detail: Detail, text: str) -> Iterator[tuple[Phrase, Kind]]:
    """Yields the detail's words, then each part that is identifying alone, such as a surname."""
    words = words_of(detail.of(text))
    if words:
        yield words, detail.kind
    if detail.kind == "name":
        yield from (((word,), "name") for word in words if len(word) > 1 and word not in NO_NAMES)
    elif detail.kind == "address":
        yield from (((word,), "address") for word in words if len(word) > 3 and word.isalpha())
    elif detail.kind == "card":
        yield ("".join(words)[-4:],), "account"


def listed_names(conversation: Conversation) -> Iterator[tuple[Phrase, Kind]]:
    """Yields the phrases in the speakers' names and handles, as the export lists them."""
    for name in conversation.get("names") or ():
        if not _TEAM.search(name):
            plain = not re.search(r"[\d_@]", name)
            yield from phrases_in(Detail(0, len(name), "name" if plain else "handle"), name)


class Evidence:
    """Counts how often each detail occurs in the corpus, is tagged, and is brought up by whom."""

    def __init__(
        self,
        corpus: Callable[[], Iterable[Detected]],
        manual: Iterable[str],
        is_common: Callable[[str], bool],
    ) -> None:
        """Reads `corpus` twice: to collect the details, then to count all their occurrences."""
        self.is_common, self.ids = lru_cache(1 << 16)(is_common), IdMasker()
        self._index, self._kinds = PhraseIndex(), dict[str, Kind]()
        self._tags, self._tagged_in = Counter[str](), Counter[str]()
        self._by_experts, self._by_users = Counter[str](), Counter[str]()
        self._never_public: set[str] = set()
        self._conversations, self._greeted_in = 0, Counter[str]()
        for conversation, details in corpus():
            self._conversations += 1
            self.ids.notice(conversation["id"])
            self._note_details(conversation, details)
            self._note_greetings(conversation)

        self._occurrences, self._occurs_in = Counter[str](), Counter[str]()
        for conversation, _ in corpus():
            texts = (message["text"] for message in texts_of(conversation))
            keys = [key for text in texts for *_, key in self._index.find(text)]
            self._occurrences.update(keys)
            self._occurs_in.update(set(keys))
        self._in_manual = {key for text in manual for *_, key in self._index.find(text)}

    def _note_details(self, conversation: Conversation, details: list[list[Detail]]) -> None:
        """Indexes and counts one conversation's details. The probe's details are not counted as
        tags, since the probe too often mistakes brands for names."""
        tagged = set(map(self._add, listed_names(conversation)))
        self._never_public |= tagged
        brought_up: set[str] = set()
        for message, message_details in zip(texts_of(conversation), details, strict=True):
            in_message: set[str] = set()
            for detail in message_details:
                keys = set(map(self._add, phrases_in(detail, message["text"])))
                in_message |= keys if detail.source != "probe" else set()
                self._note_speaker(detail, message, brought_up)
            self._tags.update(in_message)
            tagged |= in_message
        self._tagged_in.update(tagged)

    def _note_greetings(self, conversation: Conversation) -> None:
        """Indexes and counts the rare words that experts greet, whatever the models found."""
        for word in set(map(greeted_word, conversation["turns"])):
            if word and word not in NO_NAMES and not self.is_common(word):
                self._greeted_in[self._add(((word,), "name"))] += 1

    def _is_greeted(self, key: str) -> bool:
        """Whether experts greet the word in a good share of its conversations, unlike a brand."""
        return self._greeted_in[key] >= max(1, _MIN_TAGGED_SHARE * self._occurs_in[key])

    def _add(self, phrase: tuple[Phrase, Kind]) -> str:
        """Adds a phrase to the index and returns its key."""
        words, kind = phrase
        self._index.add(words)
        self._kinds.setdefault(key := key_of("".join(words)), kind)
        return key

    def _note_speaker(self, detail: Detail, message: Utterance, brought_up: set[str]) -> None:
        """Records who first brought the detail up, and whether it can never be public."""
        text, key = message["text"], key_of(detail.of(message["text"]))
        if detail.kind == "name":  # unlike brands, people appear in greetings and signatures
            before = text[max(0, detail.start - 80) : detail.start]
            after_words = _THREE_WORDS_BEFORE.search(before)
            mid_sentence = after_words and _WORD_AFTER.match(text, detail.end)
            if detail.source == "rule" or not mid_sentence:
                self._never_public.update((key, *words_of(detail.of(text))))
        elif detail.kind in ("secret", "card", "date") and detail.source != "probe":
            self._never_public.add(key)
        if key not in brought_up:
            brought_up.add(key)
            is_customers = message["role"] == "user" or said_to_be_theirs(detail, text)
            (self._by_users if is_customers else self._by_experts)[key] += 1

    def is_public(self, words: Sequence[str], kind: Kind) -> bool:
        """Whether the phrase is the company's: the manual has it, or experts often bring it up."""
        key = key_of("".join(words))
        if key in self._never_public or self._is_greeted(key):
            return False
        distinctive = len(words) > 1 if kind == "name" else len(key) >= _DISTINCTIVE_LENGTH
        if key in self._in_manual and distinctive and kind != "private":
            return True
        min_conversations = _PUBLIC_NAME_CONVERSATIONS if kind == "name" else _PUBLIC_CONVERSATIONS
        return self._by_experts[key] >= max(min_conversations, self._by_users[key] / 2)

    def is_ordinary(self, words: Sequence[str]) -> bool:
        """Whether the phrase is in many conversations, and mostly goes untagged there."""
        key = key_of("".join(words))
        seldom = self._tags[key] < _MIN_TAGGED_SHARE * self._occurrences[key]
        return (
            seldom and self._occurs_in[key] >= _ORDINARY_CONVERSATIONS and not self._is_greeted(key)
        )

    def is_one_off(self, key: str) -> bool:
        """Whether a detail occurs in only one conversation of a large corpus."""
        return self._conversations >= _LARGE_CORPUS and self._occurs_in[key] < 2

    def spreads(self, key: str) -> bool:
        """Whether to mask a detail even in conversations where it was not detected."""
        kind, tagged_in, occurs_in = self._kinds[key], self._tagged_in[key], self._occurs_in[key]
        if kind == "private" or (kind != "name" and len(key) < _DISTINCTIVE_LENGTH):
            return False
        if self.is_common(key):
            return tagged_in >= max(_PUBLIC_CONVERSATIONS, occurs_in / 2)
        if key.isalpha():
            return tagged_in >= _MIN_TAGGED_SHARE * occurs_in or self._is_greeted(key)
        return True

    def occurrences(self, text: str) -> Iterator[tuple[Detail, str]]:
        """Yields each occurrence in the text of any detail of the corpus, with its key."""
        for start, end, key in self._index.find(text):
            yield Detail(start, end, self._kinds[key]), key
