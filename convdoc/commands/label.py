"""The `label` command, which writes pseudo-labels as JSON, or as a table to correct."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from convdoc.commands.inspect import Location
from convdoc.commands.predict import check_replaceable, shifts_of
from convdoc.commands.scratch import Options, ingested, model_in
from convdoc.config import Anchoring, Fraction, LabellingConfig
from convdoc.corpus import tables
from convdoc.corpus.label_table import write_labels
from convdoc.corpus.worksheets import is_sheet
from convdoc.errors import ConvdocError
from convdoc.evaluate.submission import entry, write_submission
from convdoc.extras import require_extra
from convdoc.jobfile import settings_from
from convdoc.storage import StoragePath


class LabelOptions(LabellingConfig, Options):
    th_anchor: Fraction | None = 0.3
    anchoring: Anchoring = "scored"


def label(
    documents: Location,
    conversations: Location,
    out: Location,
    model: Location | None = None,
    domains: Sequence[str] | None = None,
    overrides: Iterable[str] = (),
) -> int:
    """Writes pseudo-labels from reply anchoring. If `model` is given, it helps to choose the
    spans, and labels the remaining questions. An `out` that ends in .csv, .tsv or .xlsx gets a
    table. Returns the number of labels."""
    options, file = settings_from(LabelOptions, overrides), StoragePath.at(out)
    model = model_in("model", model, "reader") if model else None
    if not model and options.th_anchor is None:
        raise ConvdocError("th_anchor is null and there is no model, so nothing could label")
    if is_sheet(file) and file.exists():
        raise ConvdocError(f"out: {file} exists and may hold corrections; name another file")
    check_replaceable(file)
    if file.name.lower().endswith(".xlsx"):
        require_extra("xlsx")
    models = {"model": model}
    with ingested(documents, conversations, domains, file, options, models) as (run, corpus):
        from convdoc.adapt.spans import READER_N_BEST
        from convdoc.engine.shared import local_model
        from convdoc.models.stored import load_reader_settings
        from convdoc.reader.decoding import span_search_config
        from convdoc.stages import labels
        from convdoc.stages.reader import qa_dataset
        from convdoc.stages.stage import Artifact

        table, shifts, least = corpus.questions, shifts_of(corpus), options.th_anchor
        with_belief = model and options.anchoring == "scored"
        if least is not None and not with_belief:
            anchored = labels.anchor_by(run, table, corpus.documents, least, options.anchoring)
            table = anchored["labels"]
        if model:
            reader, settings = Artifact.given(model), load_reader_settings(local_model(model))
            dataset = qa_dataset(run, corpus, reader)
            if least is not None and with_belief:
                search = span_search_config(settings, READER_N_BEST)
                table = labels.anchor_with_reader(run, reader, dataset, search, least)["labels"]
            search = span_search_config(settings, options.n_best)
            dataset, labelling = replace(dataset, questions=table), options.subset(LabellingConfig)
            table = labels.label(run, reader, dataset, search, labelling)["labels"]
        if is_sheet(file):
            return write_labels(file, tables.rows(table.path))

        def entries() -> Iterator[dict[str, Any]]:
            for row in filter(lambda row: row["answer"], tables.rows(table.path)):
                provenance = {key: row[key] for key in ("labeller", "probability")}
                yield entry(row, row["answer"], 0.0, shifts) | provenance

        return write_submission(file, entries())
