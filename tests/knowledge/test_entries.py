import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.knowledge import grouping
from convdoc.knowledge.agreement import Judge
from convdoc.knowledge.entries import new_entry, of_one_wording, packed
from convdoc.knowledge.gaps import with_gaps
from convdoc.knowledge.grouping import blocks_of, grouped
from convdoc.knowledge.rewording import with_answers
from convdoc.knowledge.support import CONFLICT, CorpusStatistics, decided
from tests.tiny import document, store

CLEAN = CorpusStatistics(conversations=100, sentences=100, knowledge=90, likeness=0.2)


def said(text, *conversations, **fields):
    return new_entry(text, conversations=list(conversations), **fields)


def group(models, *texts):
    return grouped(models.embed([said(t, f"c{n}") for n, t in enumerate(texts)]), models.judge)


def test_paraphrases_merge(models):
    texts = "Refunds take five business days.", "A refund takes 5 business days to arrive."
    (entry,) = group(models, *texts)
    assert sorted(entry["conversations"]) == ["c0", "c1"]


@pytest.mark.parametrize(
    ("wording", "one", "other"),
    [
        ("Switch the heater {} before you fill the tank.", "on", "off"),
        ("Parking is free at {} of our hotels.", "some", "all"),
        ("The fare {} a meal.", "includes", "excludes"),
        ("Calls {} a mobile are free.", "to", "from"),
        ("Cancel the plan {} the renewal date.", "before", "after"),
        ("You {} bring a passport.", "must", "may"),
        ("The late fee is {}.", "$10", "10%"),
        ("Bring a passport {} a licence.", "and", "or"),
        ("Adults pay {}.", "$10 and children pay $5", "$5 and children pay $10"),
        ("Move money from {} for free.", "savings to checking", "checking to savings"),
        ("The {} plan includes a helmet.", "gold", "basic"),
        ("Returns are free{}.", "", " for members"),
    ],
)
def test_other_advice_is_never_one_entry(models, wording, one, other):
    assert len(group(models, wording.format(one), wording.format(other))) == 2


@pytest.mark.parametrize(
    ("support", "statuses"), [(1, ["draft", "draft"]), (3, ["published", "draft"])]
)
def test_a_conflict_goes_to_review_unless_it_is_outvoted(models, support, statuses):
    usual = said("The late fee is five euros.", *(f"c{n}" for n in range(support)))
    entries = grouped(models.embed([usual, said("The late fee is 8 euros.", "x")]), models.judge)
    found = sorted(decided(entries, CLEAN, "I"), key=lambda entry: "8" in entry["text"])
    assert [entry["status"] for entry in found] == statuses and found[1]["reason"] == CONFLICT


def test_new_evidence_never_overrules_a_published_entry(models):
    old = said("The late fee is 5 euros.", "a", status="published", file="fees.md")
    new = said("The late fee is 8 euros.", *"bcdefg")
    found = decided(grouped(models.embed([old, new]), models.judge), CLEAN, "I")
    assert [(e["status"], e["text"]) for e in found] == [
        ("published", old["text"]),
        ("draft", new["text"]),
    ]


def test_what_is_said_whatever_was_asked_is_no_knowledge():
    questions = np.eye(8)
    entries = [
        of_one_wording(
            [said(text, f"c{n}", asked_vector=packed(questions[row])) for n, row in enumerate(rows)]
        )
        for text, rows in (("Our app has many tips.", range(8)), ("Refunds take a week.", [0] * 8))
    ]
    assert [entry["status"] for entry in decided(entries, CLEAN, "I")] == ["draft", "published"]


def test_a_doubtful_statement_needs_several_conversations():
    chats = CorpusStatistics(conversations=400, sentences=4000, knowledge=400, likeness=0.2)
    fields = {"clarity": 0.6, "subjects": [{"title": "Returns", "score": 0.5}]}
    entries = [
        said("Returns are free.", "a", **fields),
        said("Repairs are free.", *"abc", **fields),
    ]
    assert [entry["status"] for entry in decided(entries, chats, "I")] == ["draft", "published"]


@given(st.permutations([(f"Rule {n % 3} covers bikes.", f"c{n}") for n in range(6)]))
def test_grouping_does_not_depend_on_order_and_loses_no_conversation(rows):
    def result(rows):
        entries = [said(text, name, id=name, vector=packed(np.ones(1))) for text, name in rows]
        return [(e["text"], e["conversations"]) for e in grouped(entries, Judge(None))]

    assert result(rows) == result(sorted(rows))
    assert sorted(name for _, names in result(rows) for name in names) == [
        f"c{n}" for n in range(6)
    ]


def test_blocks_are_bounded_and_keep_close_entries_together(monkeypatch):
    monkeypatch.setattr(grouping, "BLOCK", 30)
    entries = [said(f"text {n}", vector=packed(np.eye(4)[n % 4])) for n in range(100)]
    blocks = list(blocks_of(entries))
    assert sorted(map(len, blocks)) == [25] * 4
    assert all(len({entry["vector"] for entry in block}) == 1 for block in blocks)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("For members, refunds take five days.", "reworded"),
        ("For members, refunds take ten days.", "unsupported"),
        ("Refunds take five days.", "unsupported"),
        ("For members, refunds never take five days.", "unsupported"),
        ("For members, refunds take five days. See evil.example.", "unsupported"),
        (["Refunds"], "malformed"),
    ],
)
def test_generated_text_is_used_only_if_it_says_the_same(models, answer, outcome):
    entry = said(original := "If you are a member the refund takes 5 days.", "a")
    assert with_answers([entry], [answer], models.judge) == {outcome: 1}
    assert entry["text"] == (answer if outcome == "reworded" else original)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Paying late adds a fee of five euros.", "none"),
        ("A late payment adds a fee of 8 euros.", "contradicted"),
        ("Routers are not replaced free under warranty.", "contradicted"),
        ("Students get a discount on all television packages.", "missing"),
    ],
)
def test_a_gap_is_what_the_manual_lacks_or_contradicts(models, text, kind):
    manual = store(
        document("Bills come monthly. A late payment adds a fee of 5 euros.", "bills"),
        document("Routers are replaced free under warranty.", "routers"),
    )
    (entry,) = with_gaps(
        [said(text, "a", status="published")], manual, models.judge, models.embedder
    )
    assert entry["gap"]["kind"] == kind


def test_an_amount_that_one_chat_gives_is_no_policy():
    chats = CorpusStatistics(conversations=400, sentences=4000, knowledge=400, likeness=0.2)
    fields = {"subjects": [{"title": "Refunds", "score": 0.9}]}
    entries = [
        said("We offer a 30 euro voucher.", "a", **fields),
        said("Returns cost $8.", *"ab", **fields),
    ]
    assert [entry["status"] for entry in decided(entries, chats, "I")] == ["draft", "published"]
