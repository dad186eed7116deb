"""Decides which values from an export may be quoted in errors and notes, which are never masked.

A person's name in lower case looks like any other word, so only listed words are quoted as values.
"""

import re

_ROLE_WORDS = """
accountant administrator ai analyst apprentice asker associate attendant automated autoreply banker
berater bot buyer cashier chef clerk cliente coach colleague concierge consultant courier
dispatcher doctor driver employee engineer external false guide helpdesk helper host in instructor
interviewer klant kunde kundin lawyer manager mechanic medewerker member mentor merchant mitarbeiter
model moderator nurse officer other out owner participant partner passenger patient pharmacist
provider receptionist responder robot sales seller service shopper specialist student subscriber
supplier sys teacher tech technician tenant trainer true tutor unknown usr vendor wizard worker
agente conseiller usuario utilisateur benutzer
"""
_FILE_WORDS = """
all archive backup chat chats comment comments conversation conversations copy data dev dial doc
dialogues export exports file list log logs message messages note notes page part readme redacted
sheet source target test ticket tickets topics train transcript transcripts users validation
jan feb mar apr jun jul aug sep oct nov dec csv tsv json jsonl ndjson xlsx xls parquet gz zip txt md
pdf docx html png jpg
"""
_ROLES, _FILES = frozenset(_ROLE_WORDS.split()), frozenset(_FILE_WORDS.split())
_FIELD = re.compile(r"[^\W\d]{1,32}(?:[ .-][^\W\d]{1,24}){0,4}\d?\??")
_FULL_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")


def is_role_word(speaker: object) -> bool:
    """Whether a speaker is an occupation or a code such as 0 or B, and so not a person's name."""
    word = str(speaker).strip().casefold()
    return word in _ROLES or (len(word) == 1 and word.isascii() and word.isalnum())


def is_plain_file_name(name: str) -> bool:
    """Whether a file name has only generic words such as `tickets` and at most three digits."""
    words = re.findall(r"\d+|[^\W\d_]+", name.casefold())
    digits = sum(len(word) for word in words if word.isdecimal())
    return digits <= 3 and all(
        word in _FILES or word.isdecimal() or (len(word) == 1 and word.isascii()) for word in words
    )


def field_name(name: str) -> str:
    """Returns a field's name, or "..." if it may be customer data, as some JSON keys are."""
    return name if _FIELD.fullmatch(name) and not _FULL_NAME.match(name) else "..."
