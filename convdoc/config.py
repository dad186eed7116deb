"""The schema of the job file. docs/job-file.md is generated from these classes.

Settings are defined in small groups, and a section inherits several groups. The file therefore
stays flat, while each stage takes only the groups that it uses, so changing a setting reruns only
the stages that it affects.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

READER = "deepset/roberta-base-squad2"
JUDGE = "cross-encoder/ms-marco-MiniLM-L6-v2"  # for `ask`, which has no job file

ConfigT = TypeVar("ConfigT", bound="Config")


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_names(value: object) -> object:
    """Wraps a single name in a list, and converts integers, since a speaker may be called 0."""
    listed = value if isinstance(value, list) else [value]
    return [str(name) if isinstance(name, int) else name for name in listed]


Count = Annotated[int, BeforeValidator(_reject_bool), Field(ge=0)]
PositiveInt = Annotated[int, BeforeValidator(_reject_bool), Field(ge=1)]
PositiveFloat = Annotated[float, BeforeValidator(_reject_bool), Field(gt=0)]
Fraction = Annotated[float, BeforeValidator(_reject_bool), Field(ge=0, le=1)]
Location = Annotated[str, Field(min_length=1)]
Anchoring = Literal["scored", "overlap"]
Names = Annotated[list[str], BeforeValidator(_as_names)]


@dataclass(frozen=True)
class Added:
    """Marks a setting that was added after its stage, as in `Annotated[int, Added(5)]`. At
    `old_value`, which gives the earlier behaviour, the setting is left out of fingerprints, so
    stored stages stay valid."""

    old_value: object


class Config(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def subset(self, group: type[ConfigT], **changes: object) -> ConfigT:
        """Returns only the settings that belong to `group`, with `changes` applied."""
        return group(**{name: getattr(self, name) for name in group.model_fields} | changes)

    def fingerprinted(self) -> dict[str, Any]:
        """Returns the settings as plain data, without `Added` settings that have their old
        value."""

        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(plain, value))
            return value.fingerprinted() if isinstance(value, Config) else value

        fields = type(self).model_fields
        return {name: plain(v) for name, v in self if Added(v) not in fields[name].metadata}


class ColumnsConfig(Config):
    conversation_id: str | None = None
    """The column with the conversation's id."""
    role: str | None = None
    """The column with the speaker."""
    text: str | None = None
    """The column with the message."""
    time: str | None = None
    """The column that orders messages."""
    doc_id: str | None = None
    """The column with a conversation's document or topic."""
    messages: Annotated[str | None, Added(None)] = None
    """In nested JSON, the dotted path from a conversation to its list of messages."""
    question: Annotated[str | None, Added(None)] = None
    """The column with the user's question, if each row is a question and its answer."""
    answer: Annotated[str | None, Added(None)] = None
    """The column with the expert's answer, if each row is a question and its answer."""
    private: Annotated[str | None, Added(None)] = None
    """An additional column that is true for private notes."""
    public: Annotated[str | None, Added(None)] = None
    """An additional column that is false for private notes."""


class ExportSchema(Config):
    """Describes an export's columns and speakers, where convdoc does not recognize them."""

    columns: ColumnsConfig = ColumnsConfig()
    """The columns whose names convdoc does not know. A dotted path names a nested field."""
    user_roles: Names = Field(default=[])
    """Additional speaker names that count as users."""
    expert_roles: Names = Field(default=[])
    """Additional speaker names that count as experts. `bot` includes bots, and `note` includes
    private notes."""
    skipped_roles: Names = Field(default=[])
    """Additional speaker names whose messages are skipped."""
    day_first: bool | None = None
    """Whether 01/02/2026 means 1 February; null infers the order from the other dates."""
    first_speaker: Annotated[Literal["user", "expert"] | None, Added(None)] = None
    """The role of whoever opens a conversation, for exports whose speakers are people's names. All
    other speakers get the other role. Messages without a speaker alternate between the roles."""
    ids_per_file: Annotated[bool | None, Added(None)] = None
    """Whether conversation ids restart in each file; null raises an error if they seem to."""


class CorpusConfig(ExportSchema):
    conversations: Location
    """A file, folder or glob of conversations."""
    documents: Location | None = None
    """A file, folder or glob of documents."""
    domains: Names | None = None
    """Keep these domains only."""
    labels: Annotated[Location | None, Added(None)] = None
    """A table from `convdoc label`, as a person has corrected it. It replaces the conversations'
    own labels. The target takes none."""


class EvalCorpusConfig(CorpusConfig):
    """Labelled conversations that nothing trains on. Documents and domains default to the
    target's."""

    share: Fraction = 1.0
    """Take this share of the conversations, chosen by a hash of their text."""


class PretrainingConfig(CorpusConfig):
    """A corpus to train on before the source. Unset training settings come from the model's
    section."""

    epochs: PositiveInt | None = None
    """The number of epochs on this corpus."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate on this corpus."""
    batch_size: PositiveInt | None = None
    """The global batch size on this corpus."""
    anchored: bool = False
    """Label this corpus by anchoring its replies in the documents that its `doc_id`s name."""


class OptimizerConfig(Config):
    epochs: Count = 2
    """The number of epochs on the source. 0 skips training on the source."""
    warmup: Fraction = 0.1
    """The share of steps over which the learning rate warms up."""
    weight_decay: Fraction = 0.01
    """AdamW's weight decay, on matrices only."""
    clip: PositiveFloat = 1.0
    """The maximum gradient norm, for gradient clipping."""
    dropout: Fraction | None = None
    """The dropout on hidden states; null keeps the model's own value."""
    attention_dropout: Fraction | None = 0.0
    """The dropout on attention; null keeps the model's own value. Flash attention needs 0."""


class TrainingConfig(OptimizerConfig):
    """The settings of one training stage, with every auto resolved."""

    learning_rate: PositiveFloat = 3e-5
    batch_size: PositiveInt = 5


class AutoTrainingConfig(OptimizerConfig):
    learning_rate: PositiveFloat | Literal["auto"] = "auto"
    """AdamW's peak learning rate, with linear warmup and decay. auto follows the batch size if that
    is auto too, and is 3e-5 otherwise."""
    batch_size: PositiveInt | Literal["auto"] = "auto"
    """The global batch size, in questions (for the writer, in conversations). auto chooses it from
    the corpus's size; see docs/method.md."""


class WindowConfig(Config):
    max_length: Annotated[int, Field(ge=32)] = 512
    """The maximum number of tokens in a window."""
    stride: Count = 128
    """The number of tokens by which neighbouring windows overlap."""
    max_question_words: PositiveInt = 100
    """The maximum number of words of chat history in a question, newest first."""
    softmax: Literal["question", "window"] = "question"
    """One softmax over all of a question's windows, or one for each window as in the papers."""
    clauses: bool = True
    """Answers start and end on clauses rather than on any token."""
    history_marks: bool = False
    """Mark the document's clauses that earlier expert turns were based on."""

    @model_validator(mode="after")
    def _check_stride(self) -> Self:
        if self.stride > self.max_length - 16:
            raise ValueError(
                f"stride {self.stride} leaves no room in max_length {self.max_length}; "
                f"use at most {self.max_length - 16}"
            )
        return self


class SamplingConfig(Config):
    other_windows: Count | None = 1
    """The number of windows to train on besides a window with the answer, per question and epoch;
    null uses all windows."""
    wrong_documents: Fraction = 0.05
    """The share of training questions that are paired with a wrong document, to teach "no
    answer"."""


class DecodingConfig(Config):
    max_answer_tokens: PositiveInt = 128
    """The maximum number of tokens in an answer."""
    max_windows: PositiveInt | None = 8
    """The number of windows to read per question, chosen by word overlap with the question; null
    reads all windows."""
    decoding: Literal["expected_f1", "best", "extend", "plain"] = "expected_f1"
    """How the answer is chosen among the best spans; see docs/method.md."""


class ReaderInferenceConfig(WindowConfig, DecodingConfig):
    """The reader's inference settings, which are saved in the model's folder."""


class StoredReaderConfig(ReaderInferenceConfig):
    """What a reader's folder records. A reader that was not adapted on entries has no such key."""

    on_entries: bool = False


class ReaderConfig(ReaderInferenceConfig, SamplingConfig, AutoTrainingConfig):
    epochs: Count | Literal["auto"] = "auto"  # type: ignore[assignment]
    """The number of epochs on the source; 0 skips it. auto gives a small corpus more; see
    docs/method.md."""
    model: Location = READER
    """An encoder: a Hugging Face name, a folder or a URI."""
    first: list[PretrainingConfig] = Field(default=[])
    """Corpora to train on before the source, in order."""


class GenerationConfig(Config):
    max_length: Annotated[int, Field(ge=32)] = 1024
    """The maximum number of input tokens. The writer splits a longer conversation."""
    max_new_tokens: Annotated[int, Field(ge=4)] = 384
    """The maximum number of generated tokens."""
    beams: PositiveInt = 4
    """The beam width; 1 is greedy decoding."""
    no_repeat: Count = 4
    """No n-gram of this many tokens is generated twice, which breaks loops; 0 allows repeats."""


class WriterInferenceConfig(GenerationConfig):
    """The writer's inference settings, which are saved in the model's folder."""

    exchanges: PositiveInt | None = 1
    """The number of exchanges (a question and its reply) in one input; null takes all that fit, as
    in the paper."""
    check: bool = True
    """Keep the expert's own words where a highlight changes a negation or a number."""


class WriterConfig(WriterInferenceConfig, AutoTrainingConfig):
    model: Location = "facebook/bart-large-cnn"
    """A seq2seq model: a Hugging Face name, a folder or a URI."""
    first: list[PretrainingConfig] = Field(default=[])
    """Corpora to train on before the source, in order."""


class ResponderInferenceConfig(GenerationConfig):
    """The responder's inference settings, which are saved in the model's folder."""

    max_new_tokens: Annotated[int, Field(ge=4)] = 96
    """The maximum number of tokens in a reply."""
    no_repeat: Count = 0
    """No n-gram of this many tokens is generated twice; 0 allows repeats."""
    grounding: Literal["span", "selection", "document", "gold"] = "span"
    """The part of the document that the responder reads; see docs/method.md."""
    prefix: bool = False
    """Start the decoder with the last two turns, which are then left out of the reply."""


class ResponderConfig(ResponderInferenceConfig, AutoTrainingConfig):
    model: Location = "facebook/bart-base"
    """A seq2seq model: a Hugging Face name, a folder or a URI."""
    first: list[PretrainingConfig] = Field(default=[])
    """Corpora to train on before the source, in order."""
    anchored: bool = True
    """Also train on the target's replies, each paired with the span that it anchors in."""


class LabellingConfig(Config):
    th_prob: Fraction = 0.5
    """The minimum probability for the reader's best span to become a pseudo-label."""
    n_best: PositiveInt = 20
    """The number of best spans that a span's probability is normalized over."""


class AdversarialConfig(Config):
    learning_rate: PositiveFloat = 5e-5
    """The peak learning rate of adversarial training, for the reader and the discriminator."""
    reverse: bool = True
    """Reverse the discriminator's gradient into the reader. false follows the paper literally."""
    span_loss: bool = True
    """Keep the span loss during adversarial training. Without it, as in the paper, the reader can
    forget how to find answers."""


class DiscriminatorConfig(AdversarialConfig):
    on_written: bool = False
    """Also train adversarially when the reader adapts on written documents, as the first paper
    does."""


class AdaptConfig(LabellingConfig):
    rounds: Count = 2
    """The number of rounds of pseudo-labelling, self-training and adversarial training."""
    epochs: PositiveInt | Literal["auto"] = "auto"
    """The number of self-training epochs in each round. auto gives few labels in a manual more; see
    docs/method.md."""
    documents: Literal["auto", "real", "written", "entries"] = "auto"
    """What to adapt on. auto uses the target's real documents if the job has them, or else written
    documents if it has a writer or a validation set, or else entries."""
    neighbours: Count | None = 2
    """The number of similar topics whose statements are shuffled into each written document; null
    leaves the documents as written."""
    th_anchor: Fraction | None = 0.3
    """The minimum match score for a reply to anchor a label; null leaves all labelling to the
    reader."""
    draw_spans: Annotated[bool, Added(False)] = False
    """Draw each anchored label anew in every round, by the span scorer's probabilities. Over the
    rounds, that is a loss over several likely spans."""
    label_unmatched: Annotated[bool, Added(False)] = True
    """On entries, let the reader label the questions whose reply matches no entry, by `th_prob` and
    `n_best`. false leaves them out."""
    relabel: bool = True
    """Label the questions again in each round. false keeps a question's first label, as the paper's
    Algorithm 1 does."""
    learning_rate: PositiveFloat | Literal["auto"] = "auto"
    """The peak learning rate of self-training. auto follows the batch size if that is auto too, and
    is 3e-5 otherwise."""
    batch_size: PositiveInt | Literal["auto"] = "auto"
    """The global batch size, in questions (for the discriminator, in pairs). auto chooses it from
    the number of labels; see docs/method.md."""
    source_share: Annotated[float, Field(ge=0)] = 0.25
    """The number of source questions mixed into self-training per target label."""
    discriminator: DiscriminatorConfig | None = DiscriminatorConfig()
    """Adversarial training against a domain discriminator, which needs a source; null switches it
    off."""
    keep: Literal["best", "last"] = "best"
    """Which round's reader to keep: the best on validation, round 0 included, or the last."""
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the target's conversations to hold out for validation, if the job has no
    `validation` set."""


class MaskConfig(Config):
    detector: Location = "openai/privacy-filter"
    """A token classifier for personal details: a Hugging Face name, a folder or a URI."""
    embedder: Location = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence encoder. A probe on its embeddings finds statements about health and money."""
    model: Location | None = None
    """An optional second token classifier that tags people as PER, for example for another
    language."""
    keep: Names = Field(default=[])
    """Names, addresses and numbers that are the company's own, and never masked."""


class LanguageModelConfig(Config):
    url: Annotated[str, Field(pattern=r"^https?://")]
    """The address of an OpenAI-compatible server, such as http://localhost:8000/v1. Its key comes
    from OPENAI_API_KEY."""
    model: Location
    """The model's name on that server."""
    concurrency: PositiveInt = 8
    """The number of calls that each worker makes side by side."""
    timeout: PositiveFloat = 300
    """The number of seconds to wait for a reply before trying again."""

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if (parts := urlsplit(self.url)).password or parts.query:
            raise ValueError("url may hold a key, which job.yaml would keep; use OPENAI_API_KEY")
        return self

    def check_masked(self, mask: MaskConfig | None) -> None:
        """Refuses to send unmasked text to another machine."""
        if not mask and urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("pages.llm would get unmasked text; remove mask=null")


class PagesConfig(Config):
    model: Location | None = "auto"
    """A sentence encoder, which tells knowledge from the rest and finds close passages. auto
    chooses one that knows the corpus's language. null uses no pretrained model at all, and gives
    much poorer pages."""
    entailment: Location = "auto"
    """A model for natural language inference, which decides whether two texts agree."""
    ranker: Location | None = "auto"
    """A cross-encoder that chooses each entry's question; null leaves that to `model`."""
    catalog: Location | None = None
    """A file of your own titles and questions, in place of the packaged ones."""
    topic_similarity: Fraction = 0.3
    """Where experts recite a manual, how similar conversations without a `doc_id` must be to share
    a topic. A higher value gives more topics."""
    llm: LanguageModelConfig | None = None
    """A language model that words entries, questions and titles; null keeps the experts' words."""


class ScaleConfig(Config):
    address: str | None = None
    """The address of a Ray cluster to join. If neither this nor RAY_ADDRESS is set, convdoc starts
    a local Ray instance."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """The device to run models on. auto uses GPUs if the cluster has any."""
    workers: PositiveInt | Literal["auto"] = "auto"
    """The number of Ray Train workers, and of actors in a Ray Data pool. auto is one per GPU, or
    one per node without GPUs."""
    zero_stage: Literal[0, 1, 2, 3, "auto"] = "auto"
    """The DeepSpeed ZeRO stage; 0 shards nothing. auto is 0 for one worker, and otherwise the
    lowest of stages 1 to 3 at which the model fits in memory."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """The floating-point precision. auto uses bf16 if the hardware supports it natively."""
    micro_batch: PositiveInt | Literal["auto"] = "auto"
    """The number of examples in one forward pass on a worker; gradients accumulate up to the batch
    size. auto chooses it from the GPU's memory."""
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass, which saves memory and costs compute."""
    compile: bool | Literal["auto"] = "auto"
    """Train with torch.compile, except under ZeRO 3. auto compiles on a GPU, if the stage has more
    than five minutes left."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 600
    """The number of seconds between checkpoints."""
    retries: Count = 3
    """How many times a stage is retried after losing a worker, a node or its storage."""
    profile: bool = False
    """Write a torch profiler trace of one training step or inference block to each stage's
    folder."""


class Job(Config):
    output: Location
    """The run's folder, or a URI that pyarrow opens."""
    data: Location | None = None
    """The folder that relative corpus paths start from; by default the current directory."""
    seed: Count = 0
    """The random seed for data order, weight initialization and dropout."""
    source: CorpusConfig | None = None
    """Labelled conversations and their documents."""
    target: CorpusConfig
    """The conversations to adapt to, and their manual if there is one. Labels are ignored."""
    validation: EvalCorpusConfig | None = None
    """Labelled conversations that select the best round and the writer's best epoch."""
    test: EvalCorpusConfig | None = None
    """Labelled conversations whose scores are only reported, and never used to select a model."""
    mask: MaskConfig | None = MaskConfig()
    """Masks personal details in the source, target, validation and test conversations; null
    switches it off."""
    anchoring: Anchoring = "scored"
    """How a reply's span in a manual is chosen: by the span scorer, or by word overlap alone."""
    reader: ReaderConfig = ReaderConfig()
    """The model that finds the answer span in a document."""
    writer: WriterConfig | None = None
    """The model that writes highlights; null uses the experts' own sentences, and `{}` uses the
    default model."""
    pages: PagesConfig = PagesConfig()
    """How conversations become topics, and highlights become pages."""
    adapt: AdaptConfig | None = AdaptConfig()
    """Adaptation of the reader; null switches it off."""
    responder: ResponderConfig | None = ResponderConfig()
    """The model that generates the reply; null switches it off."""
    scale: ScaleConfig = ScaleConfig()
    """The hardware settings. Only a change to `precision` makes finished stages run again."""

    @property
    def on_written(self) -> bool:
        """Whether the models adapt on written documents instead of the target's real documents."""
        asked = self.adapt.documents if self.adapt else "auto"
        return not self.target.documents or asked in ("written", "entries")

    @property
    def on_entries(self) -> bool:
        """Whether those written documents are made of entries."""
        asked = self.adapt.documents if self.adapt else "written"
        automatic = not (self.target.documents or self.writer or self.validation)
        return asked == "entries" or (asked == "auto" and automatic)

    @property
    def anchoring_in_target(self) -> Anchoring:
        """The span scorer is for manuals. In written documents a reply is its own span."""
        return "overlap" if self.on_written else self.anchoring

    @property
    def domain_training(self) -> AdversarialConfig | None:
        """The settings for adversarial training, or None if the rounds skip it."""
        settings = self.adapt.discriminator if self.adapt and self.source else None
        return (
            settings.subset(AdversarialConfig)
            if settings and (settings.on_written or not self.on_written)
            else None
        )

    @property
    def held_out(self) -> float:
        """The share of the target's conversations that is held out to select the best round."""
        choosing = self.adapt and self.adapt.rounds and self.adapt.keep == "best"
        return self.adapt.held_out if self.adapt and choosing and not self.validation else 0.0

    @model_validator(mode="after")
    def _check_sections(self) -> Self:
        if self.adapt and self.adapt.documents == "real" and not self.target.documents:
            raise ValueError("adapt.documents is real, but target.documents is not given")
        if self.target.labels:
            raise ValueError("the target's labels are not read; give the corpus as source too")
        if self.pages.llm:
            self.pages.llm.check_masked(self.mask)
        if self.responder and not (self.source or self.responder.anchored):
            raise ValueError(
                "the responder has nothing to learn from; give a source or responder.anchored=true"
            )
        return self
