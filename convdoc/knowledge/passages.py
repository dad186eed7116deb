"""Cuts a conversation into passages: what an expert said on one point, over several messages.

A sentence that leans on the one before joins it, a procedure keeps its steps in order, and an
answer keeps the condition that the expert asked for. A passage that may have lost something on the
way carries a doubt, and only a person can publish it.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from convdoc.corpus.clauses import sentences
from convdoc.corpus.records import Conversation
from convdoc.corpus.words import PLACEHOLDER, content_stems, wording
from convdoc.knowledge.entries import Entry, Source, new_entry, packed
from convdoc.knowledge.kinds import CUSTOMERS, KNOWLEDGE, Kind
from convdoc.knowledge.trimming import Trimmer

LEANS = "it may not be clear without the customer's question"
_ABOUT_A_CASE = "it continues a sentence about one customer's case"
_CUSTOMERS_CONDITION = "it starts with a condition in the customer's words"
_UNSURE_CONDITION = "it may not depend on the question that it starts with"
_MASKED = "a part of it is masked"
_LEFT_OUT = {
    "case": "one customer's case",
    "script": "greetings and other scripts",
    "ask": "questions to the customer",
    "check": "questions to the customer",
    "noise": "fragments",
}
_QUOTES, _UNFINISHED = "the customer's own words", "announcements of steps that did not follow"
_TOO_LONG = "too long for a sentence"

_KNOWLEDGE, _FOLLOWS = 0.5, 0.45  # the probability to start a passage, and to continue one
_CHECK = 0.5  # the odds against a mere request, from which a question sets a condition
_POSSIBLE_CHECK, _SURE_CHECK = 0.15, 0.8
_LEANING = 0.6  # the share of its probability as knowledge from which a sentence cannot open one
_POSSIBLE_FACT = 0.3  # enough for a draft, which other conversations may bear out
_STEP = 0.25  # the probability that is enough within a procedure
_LONGEST_SENTENCE, _LONGEST_GAP, _QUOTED_WORDS = 1000, 3, 8
_BULLET = re.compile(r"(?:[-*\u2022]|(?:\w{4,7} )?(\d\d?)[.):]) +(?=\S)")
_NUMBER = re.compile(r"^(?:\d+\.|-) ")
_DEBRIS = re.compile(
    r"(?<![^ ])\[\d{1,3} ?\]|^[\]),;.!]+|(?: [:;]-?[()D/])+$"
)  # footnotes, smileys


@dataclass
class Sentence:
    turn: int  # its turn's place in the conversation
    by_expert: bool
    text: str
    item: int | None  # its number in a list, 0 for a bullet, or None if it is no list item
    kind: Kind = field(init=False)
    label: str = field(init=False)

    @property
    def is_knowledge(self) -> bool:
        return (
            self.by_expert and self.label in KNOWLEDGE and self.kind.share(*KNOWLEDGE) >= _KNOWLEDGE
        )

    def classified_as(self, kind: Kind) -> None:
        self.kind = kind
        if not self.by_expert:
            self.label = kind.likeliest(CUSTOMERS)
        elif self.text.endswith("?"):
            self.label = "check" if kind.share("check") >= _CHECK * kind.share("ask") else "ask"
        elif kind.share(*KNOWLEDGE) >= _KNOWLEDGE:
            self.label = kind.likeliest(KNOWLEDGE)
        elif kind.share("fact") >= _POSSIBLE_FACT:
            self.label = "fact"
        else:
            self.label = kind.likeliest(list(_LEFT_OUT))


def sentences_of(conversation: Conversation) -> Iterator[Sentence]:
    for number, turn in enumerate(conversation["turns"]):
        for line in re.sub(r"(?<=[a-z]) \.(?=[A-Z])", ". ", turn["text"]).splitlines():
            bullet = _BULLET.match(line := line.strip())
            item = int(bullet[1] or 0) if bullet else None
            # A list item stays whole.
            for text in [line[bullet.end() :]] if bullet else sentences(line):
                text = " ".join(_DEBRIS.sub("", html.unescape(text)).split())
                if re.search(r"\w", text):
                    yield Sentence(number, turn["role"] == "expert", text, item)


def questions_back(conversation: Conversation, said: Sequence[Sentence]) -> dict[str, str]:
    """Returns what the expert asks the customer, by the id of its turn."""
    asks: dict[str, str] = {}
    for sentence in said:
        if sentence.label in ("ask", "check"):
            turn = conversation["turns"][sentence.turn]["id"]
            asks[turn] = f"{asks.get(turn, '')} {sentence.text}".strip()
    return asks


def tidied(text: str, mark: str = ".") -> str:
    """Mends the spacing and the first capital, and adds `mark` if the text ends without one."""
    text = re.sub(r" +([,.;:?!])(?= |$)", r"\1", text).rstrip(",;- ")
    first = text.partition(" ")[0]
    if first.islower() and not re.search("[@/.]", first[:-1]):
        text = text[:1].upper() + text[1:]
    return text if re.search(r"[.?!:\u3002][\"')\u201d]?$", text) else text + mark


def _mark_steps(said: Sequence[Sentence]) -> None:
    """Labels as steps what stands in a list or between two steps, however it reads alone."""
    last: int | None = None  # the latest sentence that a step could continue
    for place, sentence in enumerate(said):
        number = said[last].item if last is not None else None
        counts_on = bool(number and sentence.item == number + 1)
        if not sentence.by_expert:
            last = None if sentence.label == "wants" and not number else last
            continue
        between = [s for s in said[last + 1 : place] if s.by_expert] if last is not None else []
        goes_on = last is not None and len(between) <= _LONGEST_GAP
        listed = sentence.item is not None and sentence.label not in ("ask", "check")
        if counts_on or (goes_on and (listed or sentence.kind.share("step") >= _STEP)):
            for other in (*between, sentence):
                if other is sentence or other.label in (*KNOWLEDGE, "case"):
                    other.label = "step"
        elif sentence.label in KNOWLEDGE and sentence.text.endswith(":"):
            sentence.label = "intro"
        elif sentence.label in KNOWLEDGE and sentence.item == 1:
            sentence.label = "step"
        last = place if sentence.label in ("intro", "step") else last


@dataclass
class _Passage:
    sentences: list[Sentence]
    asked: Sentence | None  # the customer's latest question or problem
    condition: tuple[Sentence, Sentence] | None  # the expert's question, and the customer's answer
    answers: bool  # whether it comes straight after the customer's question


def _passages(said: Sequence[Sentence]) -> Iterator[_Passage]:
    current: _Passage | None = None
    condition: tuple[Sentence, Sentence] | None = None
    asked: Sentence | None = None
    check: Sentence | None = None  # the expert's question that awaits its answer
    previous: Sentence | None = None
    last_said: Sentence | None = None  # by the expert
    for sentence in said:
        label, tail = sentence.label, current.sentences[-1] if current else None
        in_procedure = tail is not None and tail.label in ("intro", "step")
        if not sentence.by_expert:
            # Whatever was asked, naming a thing narrows the advice. A "yes" often only confirms.
            answers = check and (
                label == "detail" or (label in ("yes", "no") and check.label == "check")
            )
            if answers or (previous and previous.by_expert):
                condition = (check, sentence) if check and answers else None
            asked, check = sentence if label == "wants" else asked, None
            current = None if label == "wants" and not (tail and tail.item) else current
        elif label in KNOWLEDGE:
            leans = label == "more" and sentence.kind.share("more") >= _FOLLOWS
            goes_on = label == "step" and (in_procedure or tail is last_said)
            if current and (goes_on or (leans and tail is previous)):
                current.sentences.append(sentence)
            else:
                before = [previous] if label == "more" and previous and previous.by_expert else []
                before = [s for s in before if s.label == "case"]
                yield (
                    current := _Passage([*before, sentence], asked, condition, previous is asked)
                )
        elif label == "check" or (
            label == "ask" and sentence.kind.share("check") >= _POSSIBLE_CHECK
        ):
            check = sentence
        previous, last_said = sentence, sentence if sentence.by_expert else last_said


class PassageFinder:
    """Finds the passages of one conversation, and counts the expert's other sentences by reason."""

    def __init__(self, trimmer: Trimmer, words: Mapping[str, str]) -> None:
        """`words` has the language's "If so:" and "If not:" under "yes" and "no"."""
        self._trimmer, self._words = trimmer, words

    def _text_of(self, parts: Sequence[Sentence]) -> str:
        steps = [part for part in parts if part.label == "step"]
        text, number = "", 0
        for part in parts:
            own = part.text if part.label == "case" else self._trimmer.trimmed(part.text)
            if part.label == "step" and (len(steps) > 1 or part.item is not None):
                number += 1
                own = own.removeprefix(f"{number} ") if own[2:3].isupper() else own
                text += f"\n{'-' if part.item == 0 else f'{number}.'} {tidied(own)}"
            else:
                text += f" {tidied(own)}"
        return text.strip()

    def _worded(self, passage: _Passage) -> tuple[str, str | None]:
        """Returns a passage's text with its condition, and any doubt about it."""
        head, text = passage.sentences[0], self._text_of(passage.sentences)
        doubt = LEANS if head.kind.share("more") > _LEANING * head.kind.share(*KNOWLEDGE) else None
        is_stray = head.label == "step" and len(passage.sentences) == 1 and not passage.answers
        doubt = LEANS if is_stray or self._trimmer.opens_badly(_NUMBER.sub("", text)) else doubt
        if passage.condition:
            check, answer = passage.condition
            space = "\n" if _NUMBER.match(text) else " "
            if answer.label != "detail":
                text = f"{tidied(check.text, '?')} {self._words[answer.label]}{space}{text}"
                doubt = None if check.kind.share("check") >= _SURE_CHECK else _UNSURE_CONDITION
            elif not set(content_stems(answer.text)) <= set(content_stems(text)):
                text, doubt = f"{tidied(answer.text)[:-1]}:{space}{text}", _CUSTOMERS_CONDITION
        doubt = _ABOUT_A_CASE if head.label == "case" else doubt
        return text, _MASKED if PLACEHOLDER.search(text) else doubt

    def find(
        self, conversation: Conversation, said: Sequence[Sentence]
    ) -> tuple[list[Entry], Counter[str], np.ndarray]:
        """Returns the passages, which have no vectors yet, the counts, and the embedding of what
        the customer came for. `said` holds the conversation's classified sentences."""
        _mark_steps(said)
        wants = [sentence.kind.vector for sentence in said if sentence.label == "wants"]
        purpose = sum(wants[:2], np.zeros_like(said[0].kind.vector) if said else np.zeros(0))
        customers = f" {wording(' '.join(s.text for s in said if not s.by_expert))} "
        reasons = {id(s): _LEFT_OUT.get(s.label) for s in said if s.by_expert}
        found = []
        for passage in list(_passages(said)):
            parts, (text, doubt) = passage.sentences, self._worded(passage)
            words = wording(text)
            reason = _UNFINISHED if parts[-1].label == "intro" else None
            reason = _TOO_LONG if max(len(p.text) for p in parts) > _LONGEST_SENTENCE else reason
            reason = (
                _QUOTES if words.count(" ") >= _QUOTED_WORDS - 1 and words in customers else reason
            )
            reasons |= {id(part): reason for part in parts}
            if reason:
                continue
            turns = dict.fromkeys(conversation["turns"][part.turn]["id"] for part in parts)
            quoted = " ".join(part.text for part in parts)
            own = [part.kind.share(*KNOWLEDGE) for part in parts if part.label != "case"]
            asked = _unit(_unit(purpose) + (passage.asked.kind.vector if passage.asked else 0))
            entry = new_entry(
                text,
                doc_id=conversation["doc_id"],
                confidence=max(own[0], float(np.mean(own))),
                clarity=parts[0].kind.share("fact", "intro", "step"),
                doubt=doubt,
                subjects=None,
                conversations=[conversation["id"]],
                sources=[
                    Source(conversation=conversation["id"], turn=", ".join(turns), text=quoted)
                ],
                asked=[passage.asked.text[:_LONGEST_SENTENCE]] if passage.asked else [],
                asked_vector=packed(asked),
                first=conversation.get("date"),
                last=conversation.get("date"),
                position=parts[0].turn / len(conversation["turns"]),
            )
            found.append(entry)
        return found, Counter(filter(None, reasons.values())), _unit(purpose)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-6)
