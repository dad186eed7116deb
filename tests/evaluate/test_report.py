from html.parser import HTMLParser

import pytest

from convdoc.corpus.records import answer_in
from convdoc.evaluate import summary
from convdoc.evaluate.report import render
from convdoc.evaluate.samples import sample
from tests.tiny import question

MARKUP = '<script>alert(1)</script><img src="x">'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_overlapping_spans_are_marked_in_their_text():
    text = "one two three four"
    made = sample(question("?", answer_in(text, 4, 13)), answer_in(text, 8, 18), text)
    assert [(piece["text"], piece["kinds"]) for piece in made["pieces"]] == [
        ("one ", []),
        ("two ", ["true"]),
        ("three", ["found", "true"]),
        (" four", ["found"]),
    ]


@pytest.mark.parametrize(("writer", "rows"), [(True, 2), (False, 1)])
def test_a_writer_has_its_row_also_where_it_ties_with_the_copy(writer, rows):
    scores = {"count": 1, "f1": 50, "em": 0, "rouge_1": 70, "rouge_l": 60}
    highlights = {"written": scores, "copied": scores}
    test = {
        "before": scores,
        "after": scores,
        "on_entries": None,
        "replies": None,
        "highlights": highlights,
    }
    _, grid = summary.results({"test": test | {"writer": writer}})
    assert len(grid.rows) == rows


def test_users_markup_stays_text():
    counts = {"conversations": 1, "questions": 1, "documents": 0, "notes": {}}
    metrics = {
        "corpora": {"target": counts},
        "documents": 1,
        "entries": 1,
        "drafts": 0,
        "gaps": None,
        "nearest_reply_f1": None,
        "validation_labels": None,
        "rounds": [{"round": 0, "labels": None, "skipped": None, "validation": None}],
        "chosen_round": 0,
        "test": None,
        "seconds": 3.0,
        "stages": [],
    }
    answer = answer_in(MARKUP, 0, len(MARKUP))
    samples = [sample(question(MARKUP, answer, doc_id=MARKUP), answer, MARKUP)]
    facts = [{"question": MARKUP, "text": MARKUP}]
    page = Page(render("run", metrics, [{"title": MARKUP, "entries": facts}], samples))
    assert not page.tags & {"script", "img", "link", "a"}
    assert page.text.count(MARKUP) == 6
