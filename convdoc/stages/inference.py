"""Batch inference over a table, for the stages that run a model."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from convdoc.config import Config
from convdoc.engine.inference import Predict, PredictorSpec, infer_table
from convdoc.stages.stage import Artifact, StageContext
from convdoc.storage import StoragePath


def spec_of(
    predictor: Callable[..., Any], models: Artifact | Sequence[Artifact | None], *settings: Config
) -> PredictorSpec:
    """Describes how an actor builds `predictor` from the given models and settings."""
    listed = [models] if isinstance(models, Artifact) else models
    locations = tuple(model.where if model else None for model in listed)
    return PredictorSpec(predictor, locations, settings)


def predict_table(
    context: StageContext,
    table: StoragePath,
    spec: PredictorSpec,
    work: Predict,
    out: StoragePath,
    schema: pa.Schema,
    fill: str | None = None,
    min_rows: int | None = None,
) -> None:
    """Calls `work(predictor, rows)` in an actor pool for each block of `table`, and writes the
    results to `out`. With `fill`, `work` gets only the rows where that column is null, and the
    other rows are copied unchanged."""
    infer_table(table, spec, work, out, schema, context.scale, context.emit, fill, min_rows)
