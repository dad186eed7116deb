"""Measures the speed of masking, and of generation against transformers' `generate`."""

from collections.abc import Iterator

from convdoc.config import CorpusConfig, MaskConfig, ScaleConfig, WriterInferenceConfig
from gpu_rows.setup import Row, Setup


def generation(setup: Setup) -> Iterator[Row]:
    from writer import compare

    settings = WriterInferenceConfig(
        max_new_tokens=setup.size(WriterInferenceConfig().max_new_tokens, 8)
    )
    conversations = setup.size(111, 2)
    figures = compare(setup.doc2dial, setup.seq2seq, settings, conversations, 64, repeats=2)
    yield {"row": "generation", **figures}


def masking(setup: Setup) -> Iterator[Row]:
    """Times reading and masking the job's target corpus, including the start of its actor pool."""
    from timing import scratch_run

    from convdoc.corpus import tables
    from convdoc.stages.corpora import read_corpus
    from convdoc.stages.ingest import IngestConfig

    corpus = CorpusConfig(conversations=setup.conversations, documents=setup.documents)
    mask = MaskConfig(detector=setup.tagger, embedder=setup.embedder)
    with scratch_run(ScaleConfig(workers=1)) as run:
        read = read_corpus(run, corpus, IngestConfig(labels="drop", mask=mask))
        turns = sum(len(row["turns"]) for row in tables.rows(read.conversations.path))
        seconds = sum(timing["seconds"] for timing in run.timings.values())
    yield {"row": "masking", "seconds": seconds, "turns_per_second": turns / seconds}
