"""Real tokenizers and real models, small enough to train in a test, and corpora to go with them."""

import json
import os
from importlib.resources import files
from pathlib import Path

import pyarrow as pa
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from convdoc.corpus.clauses import clauses
from convdoc.corpus.records import DOCUMENTS
from convdoc.jobfile import load_job
from convdoc.search.store import DocumentStore

EXAMPLE = Path(str(files("convdoc") / "example"))
DATA = Path(os.environ.get("CONVDOC_DATA", Path(__file__).parents[2] / "shared" / "data"))
DOC2DIAL = DATA / "doc2dial"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no public corpora at CONVDOC_DATA")

_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]


def read_jsonl(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def write_jsonl(file, records):
    Path(file).write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def _texts():
    for file in sorted(EXAMPLE.glob("*.jsonl")):
        for record in read_jsonl(file):
            yield from (part["text"] for part in record.get("turns", [record]))
    yield "user: expert: " * 20


def trained_tokenizer(kind):
    """ "bpe" works as RoBERTa's and BART's, "wordpiece" as BERT's, "unigram" as SentencePiece."""
    options = {"vocab_size": 1500, "special_tokens": _SPECIAL, "show_progress": False}
    template = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    if kind == "bpe":
        made = Tokenizer(models.BPE())
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        made.decoder = decoders.ByteLevel()
        template = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        trainer = trainers.BpeTrainer(
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options
        )
    elif kind == "wordpiece":
        made = Tokenizer(models.WordPiece(unk_token="<unk>"))
        made.normalizer = normalizers.BertNormalizer()
        made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(**options)
    else:
        made = Tokenizer(models.Unigram())
        made.normalizer = normalizers.Sequence(
            [normalizers.NFKC(), normalizers.Replace(Regex(r"\s"), " ")]
        )
        made.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
    made.train_from_iterator(_texts(), trainer)
    made.post_processor = template
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
    )


def make_model(family, folder):
    words = trained_tokenizer({"bert": "wordpiece", "xlm-roberta": "unigram"}.get(family, "bpe"))
    ids = {"vocab_size": len(words), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    if family == "bart":
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 128}
        sides = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
        config = transformers.BartConfig(d_model=64, **sides, **ids)
        model = transformers.BartForConditionalGeneration(config)
    elif family == "t5":
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(decoder_start_token_id=1, **sizes, **ids)
        model = transformers.T5ForConditionalGeneration(config)
    else:
        extra = {"cls_token_id": 0, "sep_token_id": 2} if family == "modernbert" else {}
        config = transformers.AutoConfig.for_model(
            family,
            hidden_size=32,
            intermediate_size=63,  # which two workers cannot share evenly
            num_hidden_layers=2,
            num_attention_heads=2,
            max_position_embeddings=514,
            **({"type_vocab_size": 1} if "roberta" in family else extra),
            **ids,
        )
        model = transformers.AutoModelForQuestionAnswering.from_config(config)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def tiny_job(model, output, *overrides):
    """The demo's job with tiny models."""
    own = [
        f"output={output}",
        f"data={EXAMPLE}",
        "target.conversations=target-conversations.jsonl",
        f"reader.model={model('roberta')}",
        f"writer.model={model('bart')}",
        f"responder.model={model('bart')}",
        "reader.epochs=1",
        "reader.learning_rate=1e-3",
        "writer.epochs=1",
        "writer.max_new_tokens=64",
        "responder.max_new_tokens=8",
        "scale.device=cpu",
        "mask=null",
        "pages.model=null",
    ]
    return load_job(EXAMPLE / "job.yaml", [*own, *overrides])


def conversation(*turns, name="c", doc_id="d"):
    """From turns such as "user: hello", or ("expert: hi", its answer's text)."""
    made = []
    for number, turn in enumerate(turns, 1):
        said, answer = (turn, None) if isinstance(turn, str) else turn
        role, _, text = said.partition(": ")
        answer = answer and {"start": 0, "end": len(answer), "text": answer}
        made.append({"id": str(number), "role": role, "text": text, "answer": answer})
    return {"id": name, "domain": None, "doc_id": doc_id, "turns": made, "summary": None}


def document(text, name="d", cut=True):
    spans = clauses(text) if cut else []
    return {
        "id": name,
        "domain": None,
        "title": name,
        "text": text,
        "clauses": spans,
        "ordered": True,
    }


def store(*documents, tokenizer=None):
    return DocumentStore(pa.Table.from_pylist(list(documents), DOCUMENTS), tokenizer)


def question(asked, answer=None, doc_id="d", reply=""):
    return {
        "id": "q",
        "conversation_id": "c",
        "doc_id": doc_id,
        "history": [{"role": "user", "text": asked}],
        "reply": reply,
        "answer": answer,
        "labeller": None,
        "probability": None,
    }


def found(*spans, null=-50.0, text="x" * 2000):
    """From spans of (start, end, start logit, end logit), best first."""
    candidates = [
        {
            "start": s,
            "end": e,
            "text": text[s:e],
            "doc_id": "d",
            "score": a + b,
            "start_logit": a,
            "end_logit": b,
        }
        for s, e, a, b in spans
    ]
    return {"candidates": candidates, "null_score": null}


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def said(run):
    """What a run from `new_run` has shown on its terminal."""
    return run.terminal.console.file.getvalue()


def events(folder):
    accumulator = EventAccumulator(str(folder), size_guidance={"scalars": 0, "histograms": 0})
    return accumulator.Reload()


def curve(run, tag, stage="*"):
    (folder,) = Path(run.tensorboard.path).glob(stage)
    return [point.value for point in events(folder).Scalars(tag)]


def weights(model):
    """`model` is a folder or a stage's artifact."""
    folder = model.path.path if hasattr(model, "path") else model
    return load_file(Path(folder, "model.safetensors"))


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[n], second[n]) for n in first)
