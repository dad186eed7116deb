"""Reads a space file: fixed job settings, and a `tune` section with the search space."""

import copy
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from convdoc.config import Config, Job, Location, PositiveInt
from convdoc.errors import ConvdocError
from convdoc.jobfile import (
    assign,
    keys_of,
    nearest,
    overridden,
    read_mapping,
    resolve,
    settings_from,
)
from convdoc.sweep.relevance import why_unused


class RangeConfig(Config):
    choice: list[Any] | None = Field(default=None, min_length=1)
    """The values to choose from. A grid search tries all of them."""
    uniform: tuple[float, float] | None = None
    """A number sampled uniformly between these two bounds."""
    loguniform: tuple[float, float] | None = None
    """A number sampled log-uniformly between these two bounds."""
    integer: tuple[int, int] | None = None
    """An integer between these two bounds, both included."""

    @model_validator(mode="after")
    def _check_one_range(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of choice, uniform, loguniform and integer")
        low, high = self.uniform or self.loguniform or self.integer or (1, 2)
        if low >= high or (self.loguniform and low <= 0):
            raise ValueError("give the lower bound first; for loguniform it must be above 0")
        return self

    def extremes(self) -> list[Any]:
        """Returns every choice, or the two bounds of a range."""
        return list(self.choice or self.uniform or self.loguniform or self.integer or ())


class TuneConfig(Config):
    job: Location | None = None
    """The base job file. The other settings in the space file override it."""
    space: dict[str, RangeConfig] = Field(min_length=1)
    """The settings to search, each as a dotted key with its range."""
    search: Literal["grid", "random", "optuna"] = "random"
    """The search algorithm that proposes trials."""
    trials: PositiveInt = 8
    """The number of trials. A grid search ignores this and runs every combination."""
    metric: Literal["f1", "rouge_1", "bleu"] = "f1"
    """The validation score to maximize: the reader's F1, the writer's ROUGE-1 or the responder's
    BLEU."""
    asha: bool = True
    """Stop the worse half of the trials after the 1st, 2nd, 4th... epoch or round (ASHA)."""


class SpaceFile(Job):
    tune: TuneConfig


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        inner = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = _merged(base[key], value) if inner else value
    return base


def job_with(job: Job, settings: Mapping[str, Any]) -> Job:
    """Returns the resolved job with `settings`, given by dotted key, applied."""
    content = job.model_dump()
    for key, value in settings.items():
        assign(content, key, copy.deepcopy(value))
    return resolve(settings_from(Job, (), content))


def load_space(
    file: str | os.PathLike[str], overrides: Iterable[str] = ()
) -> tuple[Job, TuneConfig]:
    """Reads and checks a space file, and returns the resolved base job and the search settings."""
    content = overridden(read_mapping(file), overrides)
    base = content["tune"].get("job") if isinstance(content.get("tune"), dict) else None
    content = _merged(read_mapping(str(base)) if base else {}, content)
    searched = content["tune"].get("space") if isinstance(content.get("tune"), dict) else None
    for key, values in searched.items() if isinstance(searched, dict) else ():
        _check_range(key, values)
    space_file = settings_from(SpaceFile, (), content)
    job = resolve(space_file.subset(Job))
    _check(job, space_file.tune)
    return job, space_file.tune


def _check_range(key: str, values: Any) -> None:
    try:
        RangeConfig.model_validate(values)
    except ValidationError:
        raise ConvdocError(
            f"tune.space: {key}: got {values}; under a dotted key such as adapt.n_best, give one "
            "of {choice: [A, B, ...]}, {integer: [LOW, HIGH]}, {uniform: [LOW, HIGH]} and, with "
            "LOW above 0, {loguniform: [LOW, HIGH]}"
        ) from None


def _check(job: Job, tune: TuneConfig) -> None:
    """Rejects a sweep with invalid keys or values, or whose trials could not be compared."""
    keys = list(keys_of(Job))
    for key, values in tune.space.items():
        if key not in keys:
            raise ConvdocError(
                f"tune.space: {key} is unknown; the nearest key is {nearest(key, keys)}"
            )
        if tune.search == "grid" and not (values.choice or values.integer):
            raise ConvdocError(f"tune.space: a grid cannot cover {key}; give it a choice")
    for key in tune.space:
        # A setting may take effect only under some value of another searched setting.
        others = [{k: v} for k, values in tune.space.items() if k != key for v in values.extremes()]
        reason = why_unused(job, key, tune.metric)
        if reason and all(why_unused(job_with(job, other), key, tune.metric) for other in others):
            raise ConvdocError(f"tune.space: searching {key} would change nothing: {reason}")
    for key, values in tune.space.items():
        for value in values.extremes():
            job_with(job, {key: value})
        if ends := values.uniform or values.loguniform:
            try:
                job_with(job, {key: ends[0] + (ends[1] - ends[0]) / math.pi})
            except ConvdocError:
                raise ConvdocError(f"tune.space: {key} is a whole number; use integer") from None
    if not job.validation and (tune.metric == "rouge_1" or not job.held_out):
        raise ConvdocError(
            "the sweep has nothing to compare trials by; give the job a validation set"
        )
    if tune.metric == "rouge_1" and not (job.source and job.writer and job.writer.epochs):
        raise ConvdocError("tune.metric is rouge_1, but no writer trains on a source")
    if tune.metric == "bleu" and not job.responder:
        raise ConvdocError("tune.metric is bleu, but the responder is off")
