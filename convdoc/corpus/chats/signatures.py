"""Removes a mail's sign-off, signature and legal notice.

A line is removed only if it looks like part of one of these. Other text after a sign-off is kept,
since it may be an instruction or a postscript.
"""

import re
from functools import lru_cache

_VERBS = """
add allow attach bring cancel change check choose clear click close confirm connect copy create
delete disable download drag edit enable enter export fill find go hit hold insert install keep
launch log look make navigate open paste pay pick plug press print pull push put reboot refresh
reinstall reload remove reset restart return run save scan scroll search select send set sign start
step submit swipe switch tap then tick toggle try turn type uncheck uninstall unplug update upload
use verify wait first next finally don't do never p.s ps note
"""
_STEP = re.compile(rf"(?:{'|'.join(map(re.escape, _VERBS.split()))})\b|\d\d?[.)] |[-*•>] ", re.I)
_SIGN_OFF = re.compile(
    r"(?i:(?:(?:thanks?|thank you) (?:and|&) )?(?:with )?(?:my )?"
    r"(?:(?:very )?(?:best|kind(?:est)?|warm(?:est)?|many) )?(?:regards|wishes|thanks(?: again)?)"
    r"|thank you|best|all the best|cheers|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?"
    r"|respectfully|warmly|take care|br|rgds|mit freundlichen grü(?:ß|ss)en|(?:viele|beste) grüße"
    r"|cordialement|saludos|met vriendelijke groet(?:en)?)"
    r"(?:[,.!]?|, ?[A-Z][\w'-]+(?: [A-Z][\w'.-]*)?)"
)
_RULE = re.compile(r"[-_=*\u2014\u2013]{2,} ?")
_GREETING = re.compile(r"(?:hi|hello|hey|dear|good \w+|thanks|thank you)\b[^.?]{0,30}", re.I)
_TITLE = re.compile(
    r"\b(?:specialist|manager|agent|engineer|advis[eo]r|representative|officer|director|analyst"
    r"|assistant|associate|consultant|coordinator|executive|technician|supervisor|administrator"
    r"|lead|head of|expert|advocate|founder|ceo|cto|vp)\b",
    re.I,
)
_JOB = re.compile(
    rf"{_TITLE.pattern}|\b(?:team|support|department|desk|customer \w+|ltd|limited|inc|llc|gmbh"
    r"|plc)\b",
    re.I,
)
_CONTACT = re.compile(
    r"(?:(?:tel(?:ephone)?|phone|mobile|mob|cell|fax|direct|office|e-?mail|web(?:site)?|[tmepfw])"
    r"\b[.:]{0,2} ?)?(?:[+(]?\d[\d ()./-]{6,24}(?:(?:x|ext\.?) ?\d+)?|[^\s@]+@\S+"
    r"|(?:https?://|www\.)\S+)(?: \(http\S+\))?",
    re.I,
)
_FOOTER = re.compile(
    r"sent from (?:my [\w ]{1,30}|(?:yahoo )?mail for \w+|outlook.{0,20})\.?$|get outlook for "
    r"|(?:follow|like) us on |please consider the environment|this email is a service from ",
    re.I,
)
_NOTICE = re.compile(
    r"\W*(?:(?:this|the (?:information|contents?)[\w ]{0,30} this) (?:e-?mail|message|communication"
    r"|transmission|electronic)|(?:legal )?disclaimer|confidential(?:ity)?(?: not\w+)?:"
    r"|(?:important |legal )?notice:|caution:|if you (?:are not the|have received this)"
    r"|[\w &.,]{0,60}\bregistered (?:in|office))",
    re.I,
)
_LEGAL = re.compile(
    r"confidential|privileged|intended (?:recipient|only|solely|for the)|addressee|addressed"
    r"|liabilit|virus|(?:in|by) (?:error|mistake)|prohibited|forbidden|unauthori[sz]ed"
    r"|registered (?:in|office)|company (?:no|number)|disclaimer|notify the sender|scanned",
    re.I,
)
_POINTS_ON = re.compile(r"\b(?:address|following|below|colleague|this person|these|steps)\b", re.I)
_REFERS = re.compile(r"\b(?:call|contact|reach|write|ask|details|here|them)\b", re.I)
_SMALL_WORDS = {"of", "and", "the", "at", "for", "de", "van", "von", "der", "in"}
_LONGEST_LINE, _MOST_LINES = 160, 40  # of a signature
_SHORTEST_NOTICE = 30  # characters


def is_step(line: str) -> bool:
    """Whether a line looks like an instruction: an imperative, a list item or a menu path."""
    return bool(_STEP.match(line)) or " > " in line


def is_greeting(lines: list[str]) -> bool:
    return all(not line or _GREETING.fullmatch(line) for line in lines)


def _is_name(line: str) -> bool:
    words = [word for word in line.lstrip("-\u2013 ").split() if word not in _SMALL_WORDS]
    are_names = all(word[0].isupper() and re.fullmatch(r"[^\W\d][\w'.-]*", word) for word in words)
    return 0 < len(words) <= 3 and are_names and not is_step(line)


@lru_cache(maxsize=4096)  # an agent signs every mail alike
def _is_signature_line(line: str) -> bool:
    """Whether a line looks like a name, a job title, a company, an address or contact details."""
    if len(line) > _LONGEST_LINE or line.endswith(":"):
        return False
    if _FOOTER.match(line) or _RULE.fullmatch(line) or _SIGN_OFF.fullmatch(line):
        return True
    if is_step(line) and not _JOB.search(line.partition(" ")[0]):
        return False
    for part in re.split(r" [|•·] ", line):
        words = [w for w in re.findall(r"[^\W\d][\w'-]*", part) if w.lower() not in _SMALL_WORDS]
        lower = sum(word.islower() for word in words)
        is_sentence = part.endswith((".", "!", "?")) and not re.search(r"(Ltd|Inc|\b\w)\.$", part)
        is_title = (
            len(words) <= 5 and _JOB.search(part) and not re.search(r"\b(is|are|will)\b", part)
        )
        if not _CONTACT.fullmatch(part) and (
            is_sentence or (lower and len(words) > 1 and not is_title)
        ):
            return False
    return True


def _without_notices(lines: list[str]) -> list[str]:
    kept, index = lines[:1], 1
    while index < len(lines):
        end = index + 1
        if (
            lines[index]
            and _NOTICE.match(lines[index][:_LONGEST_LINE])
            and not is_greeting(kept[:4])
        ):
            limit = min(len(lines), index + _MOST_LINES)
            while end < limit and lines[end]:
                if lines[end - 1].endswith(".") and not _LEGAL.search(lines[end]):
                    break
                end += 1
            terms = {term.lower() for term in _LEGAL.findall(" ".join(lines[index:end]))}
            if len(terms) > 1 and not "".join(kept[-2:]).endswith(":"):
                index = end
                continue
        kept += lines[index:end]
        index = end
    return kept


def _opens_signature(before: str, line: str, run: list[str], is_last: bool, apart: bool) -> bool:
    """Whether `line` starts a signature.

    `run` holds the signature-like lines after `line`, and `is_last` is whether they end the mail.
    `apart` is whether an empty line lies between `before` and `line`.
    """
    if before.endswith(":"):
        return False
    if _FOOTER.match(line):
        return True
    is_rule, points_on = _RULE.fullmatch(line), _POINTS_ON.search(before[-60:])
    if is_rule or _SIGN_OFF.fullmatch(line):
        signs = any(_JOB.search(later) or _CONTACT.fullmatch(later) for later in run)
        if line != "-- " and (is_rule or line.lower().startswith("thank")):  # also in mid-message
            return signs or (len(run) < 2 and (is_last or (bool(run) and line.endswith(","))))
        return is_last or bool(run)
    name, *rest = re.split(r" [|•·\u2013-] |, ", line)
    if not is_last or points_on or not _is_name(name) or not _is_signature_line(line):
        return False
    below = (*rest, *run)[:2]
    if any(map(_TITLE.search, below)):
        return not _JOB.search(name) and (apart or before.endswith((".", "!", "?", ")", ",")))
    is_apart = apart and not is_step(before) and not _REFERS.search(before[-60:])
    signs = any(_JOB.search(later) or _CONTACT.fullmatch(later) for later in below)
    return is_apart and signs and not _JOB.search(name)


def without_signature(lines: list[str]) -> list[str]:
    if any(len(line) > _SHORTEST_NOTICE for line in lines[1:]):
        lines = _without_notices(lines)
    filled = [index for index, line in enumerate(lines) if line][-_MOST_LINES:]
    texts = [lines[index] for index in filled]
    ends = [len(texts)] * (len(texts) + 1)  # per line: where its run of signature-like lines ends
    for index in reversed(range(2, len(texts))):
        ends[index] = (
            ends[index + 1] if _is_signature_line(texts[index][: _LONGEST_LINE + 1]) else index
        )
    for index in range(1, len(texts)):
        line, end = texts[index], ends[index + 1]
        if len(line) > _LONGEST_LINE or is_greeting(texts[:index]):
            continue
        if line == "-- " and not any(map(is_step, texts[index + 1 :])):  # the standard separator
            end = len(texts)
        apart = not lines[filled[index] - 1]
        if _opens_signature(
            texts[index - 1], line, texts[index + 1 : end], end == len(texts), apart
        ):
            rest = lines[filled[end] :] if end < len(texts) else []
            return lines[: filled[index]] + [later for later in rest if not _FOOTER.match(later)]
    return lines
