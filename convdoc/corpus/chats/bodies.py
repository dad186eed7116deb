"""Extracts a message's own words by removing HTML, quoted mail and the signature.

A line that starts with ">" may be a quote, or a step for the customer to follow. It is removed if a
mail header introduces it, if it repeats an earlier message, or if it reads like a
customer's words.
"""

import re
from collections import Counter
from itertools import groupby

from convdoc.corpus.chats.markup import without_html
from convdoc.corpus.chats.signatures import is_greeting, is_step, without_signature
from convdoc.corpus.words import plain_spaces

_WROTE = re.compile(
    r"\b(?:wrote|writes|said|schrieb|a écrit|escribió|schreef|ha scritto|escreveu)\b", re.I
)
_YOU_WROTE = re.compile(r"\byou (?:wrote|said|asked)\W*$", re.I)
_THIRD_PARTY = re.compile(r"\b(?:the|our|your|an?|their) [a-z]")  # as in "the courier said:"
_EMAIL = re.compile(r"\w@[\w-]+\.\w")
_CLOCK = re.compile(r"\d:\d\d")
_DATE = re.compile(r"\b20\d\d\b|\d[./-]\d\d?[./-]\d")
_CUT_HERE = re.compile(
    r"-{2,} ?(?:original message|ursprüngliche nachricht|message d'origine|reply message) ?-{2,}$"
    r"|\W*(?:please )?(?:type your reply|reply|write) above this line",
    re.I,
)
_FORWARDED = re.compile(r"-{2,} ?forwarded message ?-{2,}$|begin forwarded message:$|_{8,}$", re.I)
_FIELD = re.compile(r"[*> ]*(from|von|sent|gesendet|date|datum|to|an|cc|subject|betreff)\**:", re.I)
_MAY_BE_HEADER = re.compile(r":|--|__|[Aa]bove|ABOVE|20\d\d|[./-]\d")  # a cheap first filter
_AS_A_CUSTOMER = re.compile(r"\b(?:I|[Mm]y)\b|\?$")
_MAX_HEADER_CHARACTERS = 240
_MAX_HEADER_LINES = 9
_NGRAM_SIZE = 3  # words per n-gram, when checking whether text repeats an earlier message


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _ngrams(words: list[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(_NGRAM_SIZE)), strict=False)) or [
        tuple(words)
    ]


def _has_quote_prefix(line: str) -> bool:
    """Whether a line starts with ">" as a quote does, unlike ">5 items ship free"."""
    return line.startswith(">") and not re.match(r">=?\s?[\d$€£]", line)


def _follows_colon(lines: list[str], first: int) -> bool:
    """Whether a colon introduces line `first`. Text after "Type this:" is seldom a quote."""
    return "".join(lines[max(0, first - 2) : first]).endswith(":")  # the line above may be empty


class BodyCleaner:
    """Cleans the messages of one conversation, in their order."""

    def __init__(self, cleanup_counts: Counter[str]) -> None:
        self._cleanup_counts = cleanup_counts
        self._unindexed: list[str] = []  # earlier messages, indexed only once a quote is suspected
        self._seen_ngrams: set[tuple[str, ...]] = set()

    def _repeats(self, text: str) -> bool:
        """Whether at least 80% of a text's n-grams occur in earlier messages."""
        while self._unindexed:
            self._seen_ngrams.update(_ngrams(_words(self._unindexed.pop())))
        ngrams = _ngrams(words := _words(text))
        return bool(words) and sum(ngram in self._seen_ngrams for ngram in ngrams) >= 0.8 * len(
            ngrams
        )

    def _is_attribution(self, line: str, below: str) -> bool:
        """Whether a line introduces a quote, as "On 2 March at 9:14, Ana wrote:" does."""
        if not line.endswith(":") or len(line) > _MAX_HEADER_CHARACTERS or is_step(line):
            return False
        has_email, has_clock = _EMAIL.search(line), _CLOCK.search(line)
        if not _WROTE.search(line) and not _YOU_WROTE.search(line):
            is_dated = has_clock and _DATE.search(line)
            return bool(
                is_dated and (has_email or (_has_quote_prefix(below) and self._repeats(below)))
            )
        if has_email or self._repeats(below):
            return True
        return not _THIRD_PARTY.search(line) and bool(has_clock or _has_quote_prefix(below))

    def _field_block_length(self, lines: list[str], first: int) -> int:
        """Returns the number of lines in a block of "From:" and "Sent:" fields, or 0 if the block
        does not introduce a quoted mail."""
        banner_lines = 1 if _FORWARDED.match(lines[first]) else 0
        block = lines[first + banner_lines : first + _MAX_HEADER_LINES]
        start = 1 if banner_lines and block[:1] == [""] else 0
        end = next((n for n in range(start, len(block)) if not _FIELD.match(block[n])), len(block))
        names = [text.partition(":")[0].strip("*> ").lower() for text in block[start:end]]
        if len(names) < 2 or names[0] not in ("from", "von"):
            return 0
        is_dated = {"sent", "gesendet"} & set(names) or (
            {"date", "datum"} & set(names)
            and ({"subject", "betreff"} & set(names) or _EMAIL.search(block[start]))
        )
        below = next(filter(None, block[end:]), "")
        is_quote = (is_dated and not _follows_colon(lines, first)) or self._repeats(below)
        return banner_lines + end if is_quote else 0

    def _header_length(self, lines: list[str], first: int) -> int:
        """Returns the number of lines in the quoted mail's header at line `first`, or 0."""
        line = lines[first]
        if len(line) > _MAX_HEADER_CHARACTERS or not _MAY_BE_HEADER.search(line):
            return 0
        if _CUT_HERE.match(line):
            return 1
        if _FORWARDED.match(line) or _FIELD.match(line):
            return self._field_block_length(lines, first)
        wraps = line.startswith(("On ", "Am ", "Le ", "El ", "Op ")) and line[-1] not in ":.!?"
        length = 2 if wraps and _DATE.search(line) else 1
        header = " ".join(lines[first : first + length])
        below = next(filter(None, lines[first + length : first + length + 2]), "")
        return length if self._is_attribution(header, below) else 0

    def _without_quoted_mail(self, lines: list[str]) -> list[str]:
        for first in range(len(lines)):
            if not (length := self._header_length(lines, first)):
                continue
            before, after = lines[:first], lines[first + length :]
            if next(filter(None, after), "").startswith(">"):  # replies lie between quotes
                return before + [line for line in after if not line.startswith(">")]
            if is_greeting(before) or _YOU_WROTE.search(lines[first]):  # the reply lies below
                return before + [line for line in after if not self._repeats(line)]
            return before
        return lines

    def _without_marked_quotes(self, lines: list[str]) -> list[str]:
        kept: list[str] = []
        for marked, group in groupby(lines, _has_quote_prefix):
            block = list(group)
            if marked and len(block) < len(lines) and not _follows_colon(kept, len(kept)):
                text, steps = " ".join(block), any(is_step(line.lstrip("> ")) for line in block)
                is_customer = _AS_A_CUSTOMER.search(text) and len(_words(text)) > 4 and not steps
                if self._repeats(text) or is_customer:
                    continue
            kept += block
        return kept

    def clean(self, body: str) -> str:
        """Returns a message's cleaned text, and remembers it to detect later quotes of it."""
        body = plain_spaces(without_html(body, self._repeats)).strip()
        if len(lines := body.splitlines()) > 1:
            # "-- " is the signature delimiter, and keeps its space. Runs of blank lines collapse.
            lines = [line if line == "-- " else line.strip() for line in lines]
            lines = [line for number, line in enumerate(lines) if line or lines[number - 1]]
            kept = self._without_quoted_mail(lines)
            kept = self._without_marked_quotes(kept) if ">" in body else kept
            kept = without_signature("\n".join(kept).strip().splitlines())
            if len(kept) < len(lines):
                self._cleanup_counts["quoted mails and signatures removed"] += 1
            body = "\n".join(kept).strip().replace("\n\n\n", "\n\n")
        self._unindexed.append(body)
        return body
