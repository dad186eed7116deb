"""Stores a tiny run of the present format: `python -m tests.stored.make`.

Run it once for each new format, and never change an archive that is there. The run has finished
with one round, and was then interrupted in the training of a second.
"""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import transformers

import convdoc
from convdoc.errors import FORMAT
from tests import command
from tests.tiny import EXAMPLE, trained_tokenizer

SECOND_ROUND = ["adapt.rounds=2", "scale.checkpoint_seconds=0"]
JOB = """
output: run
target: {conversations: chats.jsonl, documents: manual.jsonl}
mask: null
pages: {model: null}
reader: {model: reader, max_length: 128, stride: 32}
writer: {model: seq2seq, max_length: 128, max_new_tokens: 8, beams: 1}
responder: {model: seq2seq, max_length: 128, max_new_tokens: 8, beams: 1, epochs: 1}
adapt: {rounds: 1, batch_size: 1, learning_rate: 0.001, keep: last}
scale: {device: cpu, precision: fp32}
"""


def make_inputs():
    words = trained_tokenizer("bpe")
    shared = {"vocab_size": len(words), "max_position_embeddings": 130}
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 4}
    sides = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    encoder = transformers.RobertaConfig(
        hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1, **shared
    )
    encoder.initializer_range = 1.0  # so that no two spans are near a tie
    seq2seq = transformers.BartConfig(d_model=4, **sides, **shared)
    for name, model in (
        ("reader", transformers.RobertaForQuestionAnswering(encoder)),
        ("seq2seq", transformers.BartForConditionalGeneration(seq2seq)),
    ):
        model.save_pretrained(name)
        words.save_pretrained(name)
    shutil.copy(EXAMPLE / "test-conversations.jsonl", "chats.jsonl")
    shutil.copy(EXAMPLE / "test-documents.jsonl", "manual.jsonl")
    Path("job.yaml").write_text(JOB)


def interrupt(process):
    while process.poll() is None:
        if list(Path("run").glob("stages/*/checkpoints/*/state.json")):
            process.send_signal(signal.SIGINT)
            process.wait()


def main():
    archive = Path(__file__).absolute().with_name(f"format-{FORMAT}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_inputs()
        convdoc.run("job.yaml")
        fp32 = ["scale.precision=fp32"]
        convdoc.predict("run", "manual.jsonl", "chats.jsonl", "answers.json", "run", overrides=fp32)
        assert command.convdoc("run", "job.yaml", *SECOND_ROUND, each_second=interrupt).status
        # These name the machine.
        for own in ["run/tensorboard", *Path("run").glob("stages/*/ray-train")]:
            shutil.rmtree(own)
        os.remove("run/convdoc.log")
        job = Path("run/job.yaml")
        job.write_text(job.read_text().replace(os.getcwd(), "."))
        shutil.make_archive(str(archive), "xztar")


if __name__ == "__main__":
    main()
