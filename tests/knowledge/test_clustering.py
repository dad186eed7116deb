import pytest
from sklearn.metrics import adjusted_rand_score

from convdoc.config import PagesConfig
from convdoc.corpus.reading import CorpusReader
from convdoc.knowledge import clustering
from tests.tiny import DOC2DIAL, needs_data


def test_topics_beyond_the_sample_are_joined_or_found_in_a_later_round(monkeypatch):
    monkeypatch.setattr(clustering, "_SAMPLE", 10)
    about = ["router lights blink", "late payment fee", "bike helmet hire", "moving house notice"]
    true = [0] * 200 + [1] * 50 + [2] * 3 + [3]
    texts = [f"The {about[label]}, n{n}" for n, label in enumerate(true)]
    found = clustering.TopicModel(texts, 0.1)
    assert adjusted_rand_score(true, found.labels) == 1
    titles = found.titles({found.labels[n]: [texts[n]] for n in (0, 200)}, ["Late payment fee"])
    assert titles[found.labels[0]] == "Router lights blink"
    assert titles[found.labels[200]].startswith("Late payment fee:")


@pytest.mark.parametrize("texts", [["Hi"], ["", "?"]])
def test_conversations_without_a_telling_word_still_get_a_topic(texts):
    found = clustering.TopicModel(texts, 0.3)
    assert found.titles({found.labels[0]: texts}, [])[found.labels[0]].startswith("Other")


@needs_data
def test_topics_match_doc2dials_documents():
    talks = list(CorpusReader(None).conversations(str(DOC2DIAL)))
    found = clustering.TopicModel(map(clustering.text_of, talks), PagesConfig().topic_similarity)
    assert adjusted_rand_score([talk["doc_id"] for talk in talks], found.labels) >= 0.84
