"""The `write` command, which turns conversations into a folder of Markdown pages."""

from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import model_validator

from convdoc.commands.inspect import Location
from convdoc.commands.scratch import Options, ingested, model_in
from convdoc.config import ExportSchema, MaskConfig, PagesConfig, WriterInferenceConfig
from convdoc.errors import ConvdocError
from convdoc.extras import require_extra
from convdoc.jobfile import located, models_in, settings_from
from convdoc.storage import StoragePath


class WriteOptions(Options):
    mask: MaskConfig | None = MaskConfig()
    pages: PagesConfig = PagesConfig()

    @model_validator(mode="after")
    def _check_masked(self) -> Self:
        if self.pages.llm:
            self.pages.llm.check_masked(self.mask)
        return self


def write(
    conversations: Location,
    out: Location,
    model: Location | None = None,
    documents: Location | None = None,
    domains: Sequence[str] | None = None,
    overrides: Iterable[str] = (),
) -> dict[str, int]:
    """Writes pages into `out`, or updates those that are there. Returns the folder's numbers of
    "pages", "entries" and "drafts", of "gaps" if `documents` is given, and of the "tokens" that a
    language model used."""
    from convdoc.engine.shared import local_model
    from convdoc.knowledge.folder import PagesFolder
    from convdoc.models.configs import check_model
    from convdoc.models.stored import load_settings
    from convdoc.stages.pages import PagesRecipe, knowledge_spec, write_pages
    from convdoc.stages.stage import Artifact
    from convdoc.stages.writer import highlight

    options, folder = settings_from(WriteOptions, overrides), StoragePath.at(out)
    if options.pages.llm:
        require_extra("llm")
    if folder.exists() and not folder.is_folder():
        raise ConvdocError(f"out: {folder} is a file; name a folder")
    mask, pages = options.mask and located("mask", options.mask), located("pages", options.pages)
    models = {"model": model_in("model", model, "writer") if model else None}
    models |= models_in("mask", mask) | models_in("pages", pages)
    writer = Artifact.given(models["model"]) if models["model"] else None
    recipe = PagesRecipe(pages, mask, options.subset(ExportSchema), writer)
    existing = PagesFolder(folder)
    seen = existing.seen_table if existing.was_made_by(recipe.key) else None
    ingestion = ingested(
        documents, conversations, domains, folder, options, models, mask, seen=seen
    )
    with ingestion as (run, corpus):
        spec, highlights = knowledge_spec(corpus.conversations, pages, folder), None
        if given := models["model"]:
            check_model("model", local_model(given), True, 0)
            settings = load_settings(local_model(given), "writer", WriterInferenceConfig)
            highlights = highlight(run, writer, corpus.conversations, settings)["highlights"]
        manual = corpus.documents if documents else None
        return write_pages(run, folder, corpus, highlights, manual, spec, recipe)
