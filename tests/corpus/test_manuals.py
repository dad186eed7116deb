import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.corpus.manuals.builder import in_source, in_text
from convdoc.corpus.manuals.html import body_text
from convdoc.corpus.reading import CorpusReader

PAGES = {
    "md": "---\ntitle: Bills\n---\n# Bills\n\nPay **by card** or [cash](http://a.example/or) "
    "&amp;\nmore.\n\n## Late fees\n\n- A fee is $5\\*.\n- It is final.\n",
    "html": "<html><head><title>Bills</title><style>p{}</style></head><nav>Home</nav>\n"
    "<h1>Bills</h1>"
    "<p>Pay <b>by card</b> or <a href='or'>cash</a> &amp;\n more.</p><script>x()</script>"
    "<h2>Late fees</h2><ul><li>A fee is $5*.<li>It is final.</ul></html>",
    "txt": "Bills\n\nPay by card or cash &\nmore.\n\nLate fees\n\nA fee is $5*.\nIt is final.\n",
}
CLAUSES = ["Bills", "Pay by card or cash & more.", "Late fees", "A fee is $5*.", "It is final."]


def read(file):
    (page,) = CorpusReader(str(file)).documents.values()
    return page


def clauses_of(page):
    return [" ".join(page["text"][c["start"] : c["end"]].split()) for c in page["clauses"]]


@pytest.mark.parametrize("kind", PAGES)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_page_has_clauses_headings_and_offsets_that_lead_back(tmp_path, kind, saved):
    (file := tmp_path / f"a.{kind}").write_bytes(saved(PAGES[kind]).encode())
    page = read(file)
    assert (page["id"], page["title"], clauses_of(page)) == (file.name, "Bills", CLAUSES)
    assert [page["text"][h["start"] :][:4] for h in page["headings"]] == ["Bill", "Late"]
    for clause, text in zip(page["clauses"], CLAUSES, strict=True):
        span = in_source(page["shifts"], clause)
        source = PAGES[kind][span["start"] : span["end"]]
        assert (source[:3], source[-2:]) == (text[:3], text[-2:])
        assert in_text(page["shifts"], span) == clause


def test_a_conversation_names_a_page_by_its_path_or_its_title(tmp_path):
    (tmp_path / "help/pay").mkdir(parents=True)
    (tmp_path / "help/pay/a.md").write_text(PAGES["md"])
    rows = [f"{n},user,Hi,{name}" for n, name in enumerate(["pay/a.md", "pay/a", "Bills"])]
    (tmp_path / "c.csv").write_text("\n".join(["id,role,text,doc_id", *rows]))
    talks = CorpusReader(str(tmp_path / "help")).conversations(str(tmp_path / "c.csv"))
    assert [talk["doc_id"] for talk in talks] == ["pay/a.md"] * 3


PIECES = ["fee", " ", "\n", "\n\n", "# ", "- ", "**", "[", "](u)", "<p>", "</p>", "<h1>", "</h1>"]
INLINE = [".", "~~", "<s>", "</s>", "<sup>", "</sup>", "<x y>", "<td>", "> ", "\xad", "&shy;"]


@pytest.mark.parametrize("kind", PAGES)
@given(
    st.lists(st.sampled_from([*PIECES, "&amp;", "`", "|", "\\", "<", "<!--", *INLINE]), max_size=30)
)
def test_every_word_of_any_page_leads_back_to_itself(tmp_path_factory, kind, pieces):
    (file := tmp_path_factory.getbasetemp() / f"any.{kind}").write_text(source := "".join(pieces))
    page = read(file)
    for start in (n for n in range(len(page["text"])) if page["text"].startswith("fee", n)):
        span = in_source(page["shifts"], {"start": start, "end": start + 3})
        assert source[span["start"] : span["end"]] == "fee"


def written(tmp_path, kind, source):
    (file := tmp_path / f"a.{kind}").write_text(source)
    return read(file)


@pytest.mark.parametrize("kind", ["html", "md", "message"])
@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("It is <del>7</del><ins>8</ins> euros.", "It is 8 euros."),
        ("It is <S>not <b>at all</b></S> <strike>very</strike> free.", "It is free."),
        ("It is <s>a <s>b</s> c</s> free.", "It is free."),
        (
            'It is <i style="color:red; TEXT-DECORATION : underline line-through">7</i>8.',
            "It is 8.",
        ),
        ('It is <span class="line-through">7</span>8.', "It is 8."),
        (
            "<style>.c1,.c2{text-decoration:line-through}</style>\n\nIt is <b class=c2>7</b>8.",
            "It is 8.",
        ),
        ("<del>\n\nIt is 7.\n\n</del>\n\nIt is 8.", "It is 8."),
        ('It is <span style="display: none">7</span>8<!-- or 9 -->.', "It is 8."),
        ("<ul><li hidden>It is 7.<li>It is 8.</ul>", "It is 8."),
        ("<div><p hidden>It is 7.</div>It is 8.", "It is 8."),
        ("<style>.old{display:none}</style><p class=old>It is 7.</p>It is 8.", "It is 8."),
        ("<style>.a{display:none}.a.on{display:block}</style><p class=a>It is 8.</p>", "It is 8."),
        ('<div role="tabpanel" hidden>It is 8.</div>', "It is 8."),
        (
            "Pay 15<sup>2</sup> by the 1<sup>st</sup> for H<sub>2</sub>O.",
            "Pay 15^2 by the 1st for H2O.",
        ),
        ('Pay 15<sup><a href="#note">2</a></sup> euros.', "Pay 15 euros."),
        ("<dl><dt>Fee</dt><dd>8</dd></dl><details>9</details><address>1</address>", "Fee 8 9 1"),
        ('<body style="display:none">It is 8.</body>', "It is 8."),
        ("<table><tr><td>1</td><td>200</td></tr></table>", "1 | 200"),
        ("Can&shy;cel it&#8203;self.", "Cancel itself."),
        ("Type <order number> <b>here</b>.", "Type <order number> here."),
        ("<title> or <address>, then <del> and <script>.", None),
        ("Keep a<b and b>c, x<y and y>z, and p<q.", None),
    ],
)
def test_markup_does_not_change_what_a_text_says(tmp_path, kind, source, said):
    text = body_text(source) if kind == "message" else written(tmp_path, kind, source)["text"]
    assert " ".join(text.split()) == (said or source)


@pytest.mark.parametrize("kind", ["md", "txt"])
def test_a_wrapped_sentence_goes_on_with_a_number_or_a_capital(tmp_path, kind):
    page = written(tmp_path, kind, "Pay within\n14 days incl.\nVAT.\nAsk us.")
    assert clauses_of(page) == ["Pay within 14 days incl. VAT.", "Ask us."]


def test_an_offset_leads_past_struck_text_that_reads_the_same(tmp_path):
    page = written(tmp_path, "md", "Pay ~~8 or 9~~ 8 &euro;, not 9 \u20ac.")
    assert page["text"] == "Pay 8 \u20ac, not 9 \u20ac."
    assert in_source(page["shifts"], {"start": 4, "end": 5}) == {"start": 15, "end": 16}


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("md", "| Plan | Users | Fee |\n|-|-|-|\n| Gold | 1 | 200 |"),
        (
            "html",
            "<table><tr><th>Plan<th>Users<th>Fee<tr><td><p>Gold<td><p>1</p><td><p>200</table>",
        ),
    ],
)
def test_a_tables_row_is_a_line_whose_numbers_stay_apart(tmp_path, kind, source):
    assert written(tmp_path, kind, source)["text"] == "Plan Users Fee\nGold 1 | 200"


@pytest.mark.parametrize(
    "front",
    [
        "---\n# A comment\n\ntags:\n- a\n  - b\n\ntitle: 'Fees: 2025' # short\n---",
        "\n--- \nlast edited: today\ntitle: >\n  Fees:\n  2025\nlist: [\n]\n...",
        "---\nTitle: Fees: 2025\n---",
        '+++\ndraft = false\n\ntitle = "Fees: 2025"\n[extra]\ntitle = "Other"\n+++',
    ],
)
def test_front_matter_gives_the_title_and_no_text(tmp_path, front):
    page = written(tmp_path, "md", f"{front}\nIt is 8.")
    assert (page["title"], page["text"]) == ("Fees: 2025", "It is 8.")


@pytest.mark.parametrize("said", ["Fees rose in May.", "Note: fees rose.", "# Fees", "- fees: 8"])
def test_text_between_thematic_breaks_is_no_front_matter(tmp_path, said):
    page = written(tmp_path, "md", f"---\n{said}\n\n---\nIt is 8.")
    assert page["text"].split() == f"{said.lstrip('#-')} It is 8.".split()
