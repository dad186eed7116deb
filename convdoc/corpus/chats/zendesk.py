"""Zendesk: tickets, and their comments inside them or in files of their own.

A ticket's description is its first comment. A file of comments does not name its ticket, so the id
comes from the file's path (123.json, 123/comments.json) or from the ticket.json beside it.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from convdoc.corpus.chats.chat import CUT_SHORT, Chat, Message
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.markup import without_html
from convdoc.corpus.chats.zendesk_chat import transcript, visitor_in
from convdoc.corpus.flags import is_private, parse_bool
from convdoc.corpus.formats.fields import PAGING, as_text

_SYSTEM = -1  # the author of what triggers and automations write
_CHAT_CHANNELS = ("chat", "native_messaging")
_NUMBER = re.compile(r"(?<!page)(?<!page[_-])(?<!\d)\d+")


def _is_ticket(record: Any) -> bool:
    people = {"requester_id", "requester"}
    return isinstance(record, Mapping) and "description" in record and bool(people & record.keys())


def _tickets(record: Mapping[str, Any]) -> list[Any]:
    listed = record.get("tickets")
    found = listed if isinstance(listed, list) else [record.get("ticket"), record]
    return list(filter(_is_ticket, found))


def matches(record: Mapping[str, Any], export: Export) -> bool:
    if not record.keys() & {"comments", "users", "description", "ticket", "tickets"}:
        return False
    comments, users = record.get("comments"), record.get("users")
    if record.keys() <= {"comments", "users", *PAGING} and not comments:  # a last page, or users
        return comments == [] or (isinstance(users, list) and "role" in _first(users))
    first = _first(comments).keys()
    is_comment = "author_id" in first and not first & {"role", "text", "message", "content"}
    return bool(_tickets(record)) or is_comment


def _first(listed: Any) -> Mapping[str, Any]:
    return listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], dict) else {}


def _key_of(file: str) -> str:
    """Returns a ticket's key from a path: the number in the file's name, or else the folder."""
    path = PurePosixPath(file)
    numbers = _NUMBER.findall(path.name.lower())
    if len(numbers) > 1:
        raise ValueError("the file's name has several numbers; leave only its ticket's in it")
    if numbers:
        return numbers[0]
    return path.parent.name if path.parent.name.isdecimal() else str(path.parent)


def _id(ticket: Mapping[str, Any], person: str) -> object:
    """Returns a person's id. The API has `requester_id`, and a full export a `requester` object."""
    return ticket.get(f"{person}_id") or (ticket.get(person) or {}).get("id")


def _record_people(ticket: Mapping[str, Any], comments: list[Any], export: Export) -> None:
    """Records a ticket's people in `export`, and which of them are agents.

    Only agents are assigned, follow tickets, and open them for others. They also write the private
    comments, except for mail from someone who is not on the ticket.
    """
    people = [ticket.get(key) for key in ("requester", "submitter", "assignee")]
    people += ticket.get("collaborators") or ()
    export.people.update({p["id"]: _person(p) for p in people if isinstance(p, dict) and "id" in p})
    export.staff.update((_id(ticket, "assignee"), *(ticket.get("follower_ids") or ())))
    if _id(ticket, "submitter") != _id(ticket, "requester"):
        export.staff.add(_id(ticket, "submitter"))
    for comment in comments:
        if is_private(comment, export.columns) and _channel(comment) != "email":
            export.staff.add(comment.get("author_id"))


def _person(user: Mapping[str, Any]) -> dict[str, Any]:
    return {key: user.get(key) for key in ("name", "alias", "role")}


def _channel(record: Mapping[str, Any]) -> object:
    return (record.get("via") or {}).get("channel")


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[Any, Any]]:
    export.people.update({user["id"]: _person(user) for user in record.get("users") or ()})
    tickets, file = _tickets(record), export.file
    for ticket in tickets or ([{}] if "comments" in record else []):
        comments = ticket.get("comments") or record.get("comments") or []
        _record_people(ticket, comments, export)
        key = as_text(
            ticket.get("id") or record.get("ticket_id") or _first(comments).get("ticket_id")
        )
        if not key or PurePosixPath(file).name.lower() in ("ticket.json", "ticket.json.gz"):
            key = _key_of(file)
        more = not tickets and (
            record.get("next_page") or (record.get("meta") or {}).get("has_more")
        )
        yield key, (key, ticket, comments, more)


def _speakers(ticket: Mapping[str, Any], comments: list[Any], export: Export) -> dict[object, str]:
    """Each author's role. Someone who is copied in may be the user's colleague or an agent."""
    requester = _id(ticket, "requester") or comments[0]["author_id"]
    copied = {*(ticket.get("collaborator_ids") or ()), *(ticket.get("email_cc_ids") or ())}
    speakers: dict[object, str] = {_SYSTEM: "system", requester: "user"}
    for author in {comment["author_id"] for comment in comments} - speakers.keys():
        if role := export.people.get(author, {}).get("role"):
            speakers[author] = role
        elif author in export.staff or author not in copied:
            speakers[author] = "expert"
    doubtful = [comment for comment in comments if comment["author_id"] not in speakers]
    answered = bool({"expert", "agent", "admin"} & set(speakers.values()))
    mailing = {comment["author_id"] for comment in doubtful if _channel(comment) == "email"}
    for author in {comment["author_id"] for comment in doubtful}:
        speakers[author] = "user" if answered or author in mailing else "expert"
        export.notes["people copied in whose role is inferred; include=users gives it"] += 1
    return speakers


def chat(parts: list[Any], export: Export) -> Chat:
    keys, tickets, pages, more = zip(*parts, strict=True)
    ticket: Mapping[str, Any] = next(filter(None, reversed(tickets)), {})
    listed = enumerate(comment for page in pages for comment in page)
    comments = list({str(c.get("id", f"comment {n}")): c for n, c in listed}.values())
    comments.sort(key=lambda comment: str(comment.get("created_at") or ""))
    result = Chat(ticket.get("id") or PurePosixPath(keys[0]).name, [])
    requester = export.people.get(_id(ticket, "requester"), {}).get("name")
    result.names = [requester, _sender(ticket)]
    if any(more) and all(
        cut for cut, page_ticket in zip(more, tickets, strict=True) if not page_ticket
    ):
        result.notes.append(CUT_SHORT)
    if not comments:
        if ticket:
            hidden = parse_bool(ticket.get("is_public")) is False
            result.messages.append(Message("user", ticket["description"] or "", private=hidden))
            result.notes.append("tickets without their comments")
        return result
    speakers = _speakers(ticket, comments, export)
    people = {author: export.people.get(author, {}) for author in speakers}
    roles = {people[a].get(k): speakers[a] for a in people for k in ("name", "alias")}
    visitor = visitor_in(ticket.get("description") or _plain(comments[0]))
    roles |= dict.fromkeys((requester, visitor), "user")
    roles.pop(None, None)
    has_transcript = False
    for comment in comments:
        author, private = comment["author_id"], is_private(comment, export.columns)
        time, plain = comment.get("created_at"), _plain(comment)
        if messages := transcript(plain, roles):
            has_transcript = True
            if private:
                result.notes.append("chat transcripts that Zendesk marks private skipped")
            # Only the first line takes the comment's time, and the others stay behind it.
            messages[0] = messages[0]._replace(time=time)
            result.messages += (message._replace(private=private) for message in messages)
            continue
        speaker = "system" if _channel(comment) == "rule" else speakers[author]
        if visitor and visitor_in(plain) == visitor and "\n" not in plain.strip():
            speaker = "event"
        names = people[author].get("name"), people[author].get("alias"), _sender(comment)
        result.messages.append(
            Message(speaker, comment.get("html_body") or plain, time, names, private)
        )
    if _channel(ticket) in _CHAT_CHANNELS and not has_transcript:
        result.notes.append("chat tickets without their transcript")
    return result


def _plain(comment: Mapping[str, Any]) -> str:
    text = comment.get("body") or comment.get("plain_body")
    return text or without_html(comment.get("html_body") or "")


def _sender(record: Mapping[str, Any]) -> object:
    """The name in a mail's From line."""
    sender = ((record.get("via") or {}).get("source") or {}).get("from") or {}
    return sender.get("name") or sender.get("username")
