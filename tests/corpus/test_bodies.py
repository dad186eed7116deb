import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convdoc.corpus.chats.bodies import BodyCleaner

ASKED = "The parcel has not come and nobody answers the phone."
REPLY = "Parcels take three days."


def clean(body):
    bodies = BodyCleaner(Counter())
    bodies.clean(ASKED)
    return bodies.clean(body)


@pytest.mark.parametrize(
    "body",
    [
        "Go to Account\n> Security\n> Two-step login",
        "Here is the way.\n\n> Open the app and choose My Orders.",
        "Fees depend on weight\n> 5 kg costs 9 euros",
        "Hello,\nThanks,\nUnplug Router\nWait Ten Seconds",
        "That is easy.\nThank you,\nthe code is on the back\nof the card",
        "Sorry about that.\nThanks, Ida\nOpen Settings\nTap Reset",
        "On 3 March 2026, the carrier wrote:\nDeliveries resume on Friday.",
        "On Monday, our supplier wrote:\n> Stock arrives in May.",
        "First save.\n--\nThen quit.",
        "First save.\n-- \n2. Quit the app.",
        "Send a mail like this\nFrom: you@example.com\nSubject: Cancel\nWe then confirm it.",
        "Book this trip\nFrom: Leeds\nTo: York\nDate: 3 May",
        "Send it to this address.\n\nAda Byrne\nReturns Department\n1 Mill Lane",
        "You need two things.\nPhoto ID\nUtility Bill",
        "Keep it safe.\n\nThis message is confidential, so do not forward your code.",
        "Pick a plan.\nBasic Plan\nPremium Support",
        "Call them.\n\nRoyal Mail\n0345 000 0000",
        "It takes two clicks.\n---\nSettings\nBilling",
        "Do it today.\nBest results come from a cold wash.",
    ],
)
def test_steps_stay(body):
    assert clean(body) == body


@pytest.mark.parametrize(
    "tail",
    [
        f"> {ASKED}",
        "> I ordered my lamp over a month ago.",
        "On Tue, 3 Mar 2026 at 09:14, Ida Quill <\nida@example.com> wrote:\n\n> Old words",
        "Am 03.03.2026 um 09:14 schrieb Ida Quill:\nOld words",
        "Ida Quill <ida@example.com> wrote:\nOld words",
        "03/03/2026 09:14 - Ida <ida@example.com>:\nOld words",
        "-----Original Message-----\nOld words",
        "________________________________\nFrom: Ida\nSent: Monday\nTo: Us\n\nOld words",
        "Ada Byrne\nHead of Customer Care | Acme Ltd\n+44 20 7946 0000\nwww.example.com",
        "Ada Byrne, Support Engineer",
        "Sincerely,\nAda\nCustomer success manager\n1 Mill Lane, Leeds",
        "Cheers\nAda\n\nSent from my iPhone",
        "This e-mail and its attachments are confidential. If you are not the\n"
        "intended recipient, delete it.",
        "Regards,\nAda\n\nAcme Ltd is registered in England, company number 123456.",
    ],
)
def test_quotes_signatures_and_notices_go(tail):
    assert clean(f"{REPLY}\n\n{tail}") == REPLY


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Pay.\n\nBest,\nAda\n\nP.S. Keep the receipt.", "Pay.\n\nP.S. Keep the receipt."),
        (f"> {ASKED}\n{REPLY}", REPLY),
        (f"You wrote:\n{ASKED}\n{REPLY}", REPLY),
        (f"<p>{REPLY}</p><blockquote>{ASKED}</blockquote>", REPLY),
        ("<p>Type <first name> and <address>.</p>", "Type <first name> and <address>."),
        ("<b>Yes</b>, if a<b and b>c.", "Yes, if a<b and b>c."),
        ("<p>Mail <help@example.com></p>", "Mail <help@example.com>"),
        ("Tap <b>Menu</b>\nTap Save", "Tap Menu\nTap Save"),
    ],
)
def test_only_the_quote_the_signature_or_the_tag_goes(body, expected):
    assert clean(body) == expected


STEPS = ["Open Settings", "Click Save", "2. Restart", "Wait a minute.", "Then tap Done"]
BETWEEN = ["", "--", "Thanks,", "Thank you!", "Best regards", "Ada Byrne", "Support Team"]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(STEPS + BETWEEN), max_size=8))
def test_no_sign_off_takes_a_step_with_it(lines):
    kept = clean("\n".join(lines)).splitlines()
    assert [line for line in kept if line in STEPS] == [line for line in lines if line in STEPS]


@pytest.mark.parametrize(
    "piece", ["<blockquote>a</p>", "<a b", "From: a\n", "This message\n", "> a\nb\n", "a wrote:\n"]
)
def test_a_long_body_is_cleaned_in_seconds(piece):
    began = time.process_time()
    clean("</p>" * ("<" in piece) + piece * (500_000 // len(piece)))
    assert time.process_time() - began < 10
