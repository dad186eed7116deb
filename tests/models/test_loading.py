import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification

from convdoc import ConvdocError
from convdoc.config import TrainingConfig
from convdoc.device import Device
from convdoc.models.pretrained import open_for_inference, open_for_training

HEAD = AutoModelForQuestionAnswering


def with_config(model, folder, **changes):
    file = Path(shutil.copytree(model("roberta"), folder / "model"), "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return str(file.parent)


@pytest.mark.parametrize("key", ["unrelated", "attn_implementation", "_attn_implementation"])
def test_no_kernel_comes_from_the_hub_even_if_the_model_names_one(model, tmp_path, key):
    folder = with_config(model, tmp_path, **{key: "kernels-community/flash-attn2"})
    for network in (
        open_for_inference(HEAD, folder, Device()),
        open_for_training(HEAD, folder, (), TrainingConfig(), False)[0],
    ):
        assert not network.use_kernels
        assert network.config._attn_implementation == "sdpa"


@pytest.mark.parametrize(
    "changes", [{"model_type": "yoso"}, {"quantization_config": {"quant_method": "fp8"}}]
)
def test_a_model_that_cannot_do_without_hub_kernels_is_refused(model, tmp_path, changes):
    with pytest.raises(ConvdocError, match="would fetch compiled kernels"):
        open_for_inference(HEAD, with_config(model, tmp_path, **changes), Device())


@pytest.mark.parametrize(("saved_by", "known"), [("4.30.0", True), ("5.27.1", False)])
def test_without_the_hub_settings_are_the_defaults_only_if_the_model_can_have_none(
    model, tmp_path, saved_by, known
):
    repository, commit = tmp_path / "cache/models--team--reader", "a" * 40
    shutil.move(with_config(model, tmp_path, transformers_version=saved_by), tmp_path / commit)
    shutil.copytree(tmp_path / commit, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(repository.parent)}
    script = "from convdoc.models import stored; print(stored.load_reader_settings('team/reader'))"
    ran = subprocess.run(
        [sys.executable, "-c", script], env=offline, capture_output=True, text=True
    )
    assert ("max_length=512" in ran.stdout) == known
    assert ("the Hub cannot be reached" in ran.stderr) != known


def test_a_classifiers_checkpoint_gets_a_head_with_start_and_end_logits(model, tmp_path):
    shutil.copytree(model("bert"), tmp_path, dirs_exist_ok=True)
    classifier = AutoModelForSequenceClassification.from_pretrained(tmp_path, num_labels=1)
    classifier.save_pretrained(tmp_path)
    network = open_for_inference(AutoModelForQuestionAnswering, str(tmp_path), Device())
    assert network.qa_outputs.out_features == 2
