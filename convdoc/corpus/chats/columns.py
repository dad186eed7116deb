"""Finds which of a record's fields holds the conversation's id, the speaker, the text and so on."""

from collections.abc import Iterable
from typing import Any

from convdoc.config import ColumnsConfig
from convdoc.corpus.flags import JSON_CELLS, flag_fields
from convdoc.corpus.keys import normalize_key
from convdoc.corpus.quoting import field_name
from convdoc.corpus.roles import is_name_field

# Boolean columns that identify the speaker. The value is whether true means the user.
SPEAKER_FLAGS = dict.fromkeys(
    ("inbound", "isinbound", "incoming", "isincoming", "iscustomer", "fromcustomer", "isuser"), True
) | dict.fromkeys(("outbound", "isoutbound", "isagent", "fromagent", "isstaff"), False)

# The column names for each meaning, in tiers of falling priority. The first tier that matches a
# table is used. Two matches within that tier are ambiguous.
_NAMES = {
    "conversation_id": (
        "conversationid ticketid chatid dialogueid dialogid dialid threadid sessionid caseid "
        "convid convoid ticketnumber casenumber",
        "conversation ticket chat dialogue thread session case contactid",
        "id",
    ),
    "role": (
        "role authorrole senderrole speakerrole participantrole",
        "authortype sendertype speakertype usertype participanttype",
        "actortype actorrole fromrole fromtype userrole",
        "from speaker sender author direction",
        " ".join(SPEAKER_FLAGS),
    ),
    "speaker_flag": (" ".join(SPEAKER_FLAGS),),
    "text": (
        "content text message body utterance comment messagetext messagebody commentbody",
        "plainbody bodytext htmlbody",
        "value msg messagecontent contenttext fulltext",
    ),
    "time": (
        "timestamp datetime sentat absolutetime",
        "createdat created createddate createdtime",
        "time",
        "date",
    ),
    "date": ("date",),
    "zone": ("timezone tz utcoffset",),
    "turn_id": ("turnid", "turn turnindex turnnumber sequence seq"),
    "doc_id": ("docid", "documentid", "topic"),
    "domain": ("domain",),
    "message_id": ("tweetid messageid commentid postid", "id"),
    "reply_to": (
        "inresponsetotweetid inreplytotweetid inreplytostatusid inresponseto inresponsetoid "
        "inreplyto inreplytoid replytoid replytomessageid parentmessageid parenttweetid",
        "parentid",
    ),
    "author": ("authorid senderid userid", "author sender username screenname handle from"),
    "question": (
        "question instruction prompt query customermessage",
        "input request customer user",
    ),
    "answer": ("answer response completion reply agentresponse", "output agent assistant"),
}
_TIERS = {meaning: [tier.split() for tier in tiers] for meaning, tiers in _NAMES.items()}
ROW = ("conversation_id", "role", "text")


class ColumnsError(ValueError):
    """A record's fields are not understood, so settings are needed to read it."""


def listed(header: Iterable[str]) -> str:
    """Lists column names for an error message, hiding names that may be customer data."""
    return ", ".join(map(field_name, list(header)[:30])) or "(none)"


class ColumnMap:
    """Maps each meaning, such as role or text, to the columns of one header that may hold it. A
    nested field's name is its dotted path."""

    def __init__(self, header: tuple[str, ...], columns: ColumnsConfig) -> None:
        self.header, self._columns = header, columns
        by_key: dict[str, list[str]] = {}
        for name in header:
            by_key.setdefault(normalize_key(name), []).append(name)
        self.candidates: dict[str, list[str]] = {}
        for meaning, tiers in _TIERS.items():
            given = getattr(columns, meaning, None)
            for tier in [[normalize_key(given)]] if given else tiers:
                if found := [name for key in tier for name in by_key.get(key, ())]:
                    self.candidates[meaning] = [name for name in found if "." not in name] or found
                    break
        self.first = {meaning: names[0] for meaning, names in self.candidates.items()}
        self.known = sum(meaning in self.first for meaning in ROW)
        # A column called just `id` may hold the message's id instead.
        self.names_conversation = "conversation_id" in self.first and bool(
            columns.conversation_id or normalize_key(self.first["conversation_id"]) != "id"
        )
        self.speaker_flag = SPEAKER_FLAGS.get(normalize_key(self.first.get("speaker_flag", "")))
        self.people = [name for name in header if is_name_field(name)]
        self.flags = flag_fields(header, columns.private, columns.public)
        self.may_be_private = bool(self.flags) or not set(JSON_CELLS).isdisjoint(header)
        self.format: Any = None  # the ChatFormat of a table with this header, once it is known
        self.checked = self.used = False  # so that check and Export.use need to run only once

    def require(self, meanings: Iterable[str]) -> None:
        """Raises ColumnsError if the header has no column for one of these meanings."""
        for meaning in meanings:
            if meaning not in self.first:
                named = getattr(self._columns, meaning, None)
                lacking = f"is called {named}" if named else f"holds the {meaning}"
                raise ColumnsError(
                    f"no column {lacking}; choose among {listed(self.header)} "
                    f"with columns.{meaning}=NAME"
                )

    def check(self, required: tuple[str, ...]) -> None:
        """Raises if a column is ambiguous, or if a required or configured column is missing."""
        used = (*required, "time", "doc_id")
        for meaning in used:
            if len(found := self.candidates.get(meaning, ())) > 1:
                names = [repr(name) for name in self.header if name in found]
                raise ValueError(
                    f"the {meaning} could be in {' or '.join(names)}; "
                    f"choose with columns.{meaning}=NAME"
                )
        self.require(m for m in used if m in required or getattr(self._columns, m))
        self.checked = True
