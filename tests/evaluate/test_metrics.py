import json
import random

import pytest

import convdoc
from convdoc.corpus.reading import CorpusReader
from convdoc.evaluate.metrics import exact_match, f1, score_highlights
from convdoc.writer.highlights import copied, reference
from tests.tiny import DOC2DIAL, EXAMPLE, needs_data

TEST = EXAMPLE / "test-documents.jsonl", EXAMPLE / "test-conversations.jsonl"


def scored(tmp_path, predictions, corpus=TEST):
    (tmp_path / "p.json").write_text(json.dumps(predictions))
    return convdoc.score(tmp_path / "p.json", *corpus)


def test_f1_ignores_case_articles_and_punctuation():
    assert exact_match("The fee, today!", "fee today") == 100
    assert f1("pay the fee now", "a fee") == pytest.approx(50)
    assert f1("", "fee") == 0


@needs_data
@pytest.mark.parametrize("seed", [0, 1])
def test_caire_gets_its_published_scores_in_any_order(tmp_path, seed):
    predictions = json.loads((DOC2DIAL / "caire_validation_predictions.json").read_text())
    random.Random(seed).shuffle(predictions)
    scores = scored(tmp_path, predictions, (DOC2DIAL, DOC2DIAL / "doc2dial_dial_validation.json"))
    assert [round(scores[name], 2) for name in ("f1", "em", "bleu")] == [78.19, 65.12, 40.1]
    assert (scores["count"], scores["missing"]) == (668, 0)


@needs_data
def test_copied_expert_turns_get_their_reference_rouge():
    talks = CorpusReader(str(DOC2DIAL), split="validation").conversations(str(DOC2DIAL))
    scores = score_highlights((copied(talk), reference(talk)) for talk in talks)
    assert (round(scores["rouge_1"], 1), round(scores["rouge_l"], 1)) == (68.4, 62.0)


def test_a_missing_prediction_scores_zero_and_an_unknown_one_is_counted(tmp_path):
    right = {
        "id": "test-02_1",
        "prediction_text": "Bills are issued on the first day of each month.",
    }
    scores = scored(tmp_path, [right, {"id": "other", "prediction_text": "x"}])
    assert scores["f1"] == scores["em"] == pytest.approx(100 / 12)
    assert (scores["count"], scores["missing"], scores["unknown"]) == (12, 11, 1)


def test_predictions_for_other_conversations_are_refused(tmp_path):
    with pytest.raises(convdoc.ConvdocError, match="no id in"):
        scored(tmp_path, [{"id": "other", "prediction_text": "x"}])


def test_two_different_predictions_for_one_question_are_refused(tmp_path):
    with pytest.raises(convdoc.ConvdocError, match="record 2: a second, different prediction"):
        scored(tmp_path, [{"id": "a", "prediction_text": text} for text in "xy"])


def test_labels_without_their_documents_are_refused_rather_than_skipped(tmp_path):
    with pytest.raises(convdoc.ConvdocError, match="not among the documents"):
        scored(tmp_path, [], (EXAMPLE / "source-documents.jsonl", TEST[1]))
