"""Checks whether a setting can affect a sweep's score, so that no trials are wasted on it."""

from convdoc.config import Job, SamplingConfig, TrainingConfig

_CHANGES_VALIDATION = (
    "validation",
    "target",
    "adapt.held_out",
    "adapt.keep",
    "anchoring",
    "mask",
    "pages",
)
_NO_EFFECT_ON_SCORE = ("output", "data", "scale", "test")
_SET_BY_ADAPT = ("epochs", "learning_rate", "batch_size")


def adapts(job: Job) -> bool:
    return bool(job.adapt and job.adapt.rounds)


def why_unused(job: Job, key: str, metric: str) -> str | None:
    """Returns the reason why searching `key` is pointless for `metric`, or None if it is useful."""
    section, _, name = key.partition(".")
    if section in _NO_EFFECT_ON_SCORE:
        return "it does not bear on the validation score"
    if section in _CHANGES_VALIDATION or key in _CHANGES_VALIDATION:
        return "it changes what trials are measured by, so their scores would not compare"
    if name and getattr(job, section) is None:
        return f"the job has no {section}"
    if metric == "rouge_1" and section not in ("writer", "source", "seed"):
        return "it does not bear on the writer, whose rouge_1 is the metric"
    if section == "responder" and metric != "bleu":
        return "the responder bears only on tune.metric=bleu"
    trains_on_target = adapts(job) or (
        metric == "bleu" and job.responder and job.responder.anchored
    )
    trains_on_written = job.on_written and trains_on_target
    if (
        key == "adapt.neighbours" or (section == "writer" and metric != "rouge_1")
    ) and not trains_on_written:
        return "nothing trains on written documents; see adapt.documents"
    if section == "adapt":
        return _why_unused_in_adapt(job, name)
    if section in ("reader", "writer") and name in (
        *TrainingConfig.model_fields,
        *SamplingConfig.model_fields,
    ):
        model = getattr(job, section)
        pretrains = any(getattr(corpus, name, None) is None for corpus in model.first)
        trains = job.source and (model.epochs or name == "epochs")
        self_trains = section == "reader" and adapts(job) and name not in _SET_BY_ADAPT
        if not (pretrains or trains or self_trains):
            return f"the {section} does not train on a source"
    return None


def _why_unused_in_adapt(job: Job, name: str) -> str | None:
    if name in ("", "rounds") or not job.adapt:
        return None
    if not job.adapt.rounds:
        return "adapt.rounds is 0"
    if job.on_entries and name in ("th_anchor", "neighbours"):
        return "entries bring their own documents and labels; see adapt.documents"
    if (
        job.on_entries
        and name in ("th_prob", "n_best", "relabel")
        and not job.adapt.label_unmatched
    ):
        return "on entries, the reader labels only with adapt.label_unmatched=true"
    if name == "label_unmatched" and not job.on_entries:
        return "the reader does not adapt on entries; see adapt.documents"
    if name == "draw_spans" and (job.on_entries or job.anchoring_in_target == "overlap"):
        return "only the span scorer gives several spans, and it runs on a manual"
    if name.startswith(("discriminator", "source_share")) and not job.source:
        return "the job has no source"
    if name.startswith("discriminator.") and not job.adapt.discriminator:
        return "the discriminator is off"
    if name == "discriminator.on_written":
        return None if job.on_written else "the reader adapts on real documents"
    if name.startswith("discriminator.") and not job.domain_training:
        return "discriminating on written documents takes adapt.discriminator.on_written=true"
    if name == "relabel" and job.adapt.rounds == 1:
        return "there is only one round"
    if name == "documents" and not job.target.documents:
        return "the target has no real documents"
    return None
