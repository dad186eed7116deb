"""Records the golden losses and predictions: `python -m tests.golden.record`.

Record them again only for a change that is meant to alter the results. The job trains the stored
models of tests/stored without dropout, so its results depend on no library's random numbers except
for the initial values of the discriminator and of added tokens.
"""

import json
import shutil
import tempfile
from pathlib import Path

import convdoc
from convdoc.corpus import tables
from convdoc.storage import StoragePath
from tests.tiny import EXAMPLE, events

GOLDEN_FILE = Path(__file__).with_name("golden.json")
JOB = """
source: {documents: source-documents.jsonl, conversations: source-conversations.jsonl}
target: {documents: test-documents.jsonl, conversations: target-conversations.jsonl}
test: {documents: test-documents.jsonl, conversations: test-conversations.jsonl}
mask: null
pages: {model: null}
reader: {max_length: 128, stride: 32, epochs: 2, batch_size: 8, learning_rate: 0.01, dropout: 0}
writer: {max_length: 128, max_new_tokens: 8, beams: 1, epochs: 1, batch_size: 4, dropout: 0}
responder: {max_length: 128, max_new_tokens: 8, beams: 1, epochs: 1, learning_rate: 0.01, dropout: 0}
adapt: {rounds: 1, epochs: 2, batch_size: 7, learning_rate: 0.01, keep: last, th_anchor: 0.9, th_prob: 0}
scale: {device: cpu, precision: fp32}
"""  # noqa: E501


def run_golden_job(directory, *overrides):
    """Runs the job in `directory`, and returns its results in the form of golden.json."""
    archive = Path(__file__).parents[1] / "stored/format-1.tar.xz"
    shutil.unpack_archive(archive, directory / "stored", filter="data")
    (directory / "job.yaml").write_text(JOB)
    output_directory = directory / "run"
    locations = [
        f"data={EXAMPLE}",
        f"output={output_directory}",
        f"reader.model={directory}/stored/reader",
        f"writer.model={directory}/stored/seq2seq",
        f"responder.model={directory}/stored/seq2seq",
    ]
    metrics = convdoc.run(directory / "job.yaml", [*locations, *overrides])
    stage_directories = {stage["stage"]: stage["folder"] for stage in metrics["stages"]}

    def read_table(stage, table):
        return tables.rows(
            StoragePath.at(output_directory / "stages" / stage_directories[stage] / table)
        )

    def read_losses(stage):
        (log_directory,) = output_directory.glob(f"tensorboard/*-{stage['folder'][-6:]}")
        return [round(point.value, 5) for point in events(log_directory).Scalars("train/loss")]

    return {
        "losses": {s["stage"]: read_losses(s) for s in metrics["stages"] if s["speed"]},
        "labels": [
            f"{row['labeller']} {row['answer']['start']}-{row['answer']['end']}"
            for row in read_table("label: round 1", "labels")
            if row["answer"]
        ],
        "spans": [
            f"{row['candidates'][0]['start']}-{row['candidates'][0]['end']}"
            for row in read_table("respond: test replies", "found")
        ],
        "span_scores": [
            round(row["candidates"][0]["score"], 4)
            for row in read_table("respond: test replies", "found")
        ],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = run_golden_job(Path(temporary_directory))
    GOLDEN_FILE.write_text(json.dumps(results, indent=1) + "\n")
