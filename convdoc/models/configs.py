"""Opens a model's configuration, and refuses a model that cannot do what the job asks of it."""

from typing import Any

from convdoc.errors import ConvdocError

# These model types download compiled code from the Hub when they are built on a GPU machine.
_NEED_HUB_KERNELS = ("mra", "rwkv", "yoso")


def open_config(model: str) -> Any:
    """Loads a model's Hugging Face config, and refuses models that would download kernels."""
    from transformers import AutoConfig  # imported late: it loads torch, which data tasks avoid

    try:
        config = AutoConfig.from_pretrained(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise ConvdocError(f"{model} cannot be opened as a model: {reason}") from None
    if config.model_type in _NEED_HUB_KERNELS or getattr(config, "quantization_config", None):
        raise ConvdocError(
            f"{model} would fetch compiled kernels from the Hub, and convdoc runs no code from "
            "there; use an unquantized model of a common architecture, such as RoBERTa or BART"
        )
    return config


def check_model(key: str, model: str, seq2seq: bool, max_length: int) -> None:
    """Refuses a model of the wrong kind, or one with fewer positions than the job asks for."""
    try:
        config = open_config(model)
    except ConvdocError as error:
        raise ConvdocError(f"{key}: {error}") from None
    if bool(getattr(config, "is_encoder_decoder", False)) != seq2seq:
        needed = "a seq2seq model such as BART" if seq2seq else "an encoder such as RoBERTa"
        raise ConvdocError(f"{key}: {model} is a {config.model_type} model; use {needed}")
    positions = getattr(config, "max_position_embeddings", max_length)
    if "roberta" in config.model_type or config.model_type == "camembert":
        positions -= 2  # their positions start after the padding id
    if max_length > positions:
        raise ConvdocError(
            f"{key}: {model} reads at most {positions} tokens, and max_length is {max_length}"
        )
