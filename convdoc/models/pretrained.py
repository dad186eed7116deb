"""Opens Hugging Face models, adding convdoc's special tokens where asked.

No code from the Hub runs, kernels included, and a model without safetensors is loaded with
`weights_only`.
"""

from collections.abc import Sequence
from typing import Any

import torch

from convdoc.config import TrainingConfig
from convdoc.device import Device
from convdoc.models.configs import open_config
from convdoc.models.tokenizer import load_hf_tokenizer

# The names that BERT, RoBERTa, DistilBERT, ModernBERT, BART and T5 give their dropouts.
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout")
_HIDDEN_DROPOUTS = (
    "hidden_dropout_prob",
    "dropout",
    "activation_dropout",
    "qa_dropout",
    "mlp_dropout",
    "embedding_dropout",
    "dropout_rate",
)
# Ranks are seeded differently, so they would skip different layers, which ZeRO 2 and 3 cannot take.
_LAYER_DROPS = ("layerdrop", "encoder_layerdrop", "decoder_layerdrop")
# These model types are stored in bf16 and upcast each expert as they use it. Keeping the experts
# in bf16 halves the memory and gives the same result.
_UPCAST_THEIR_EXPERTS = ("openai_privacy_filter",)


def open_model(
    kind: Any, model: str, dtype: torch.dtype = torch.float32, config: Any = None
) -> Any:
    """Loads a model with the AutoModel class `kind`, using SDPA wherever the model allows it."""
    config = config or open_config(model)
    if kind.__name__.endswith("ForQuestionAnswering"):
        config.num_labels = 2  # start and end, whatever task the checkpoint was trained for
    return kind.from_pretrained(
        model,
        config=config,
        dtype=dtype,
        trust_remote_code=False,
        use_kernels=False,
        # A config.json may name a kernel on the Hub for either of these.
        attn_implementation=None,
        experts_implementation=None,
    )


def open_for_inference(kind: Any, model: str, device: Device) -> Any:
    """Loads a frozen model in eval mode onto the device, in the device's precision."""
    config = open_config(model)
    if config.model_type in _UPCAST_THEIR_EXPERTS and config.dtype == torch.bfloat16:
        network = open_model(kind, model, torch.bfloat16, config)
        for name, parameter in network.named_parameters():
            if ".experts." not in name:
                parameter.data = parameter.data.to(
                    torch.promote_types(parameter.dtype, device.dtype)
                )
    else:
        network = open_model(kind, model, device.dtype, config)
    return network.to(device.location).eval().requires_grad_(False)


def open_for_training(
    kind: Any,
    model: str,
    added: Sequence[str],
    training: TrainingConfig,
    activation_checkpointing: bool,
) -> tuple[Any, Any]:
    """Returns the fp32 model, with embeddings for the `added` tokens, and its tokenizer."""
    config = open_config(model)
    for names, rate in (
        (_ATTENTION_DROPOUTS, training.attention_dropout),
        (_HIDDEN_DROPOUTS, training.dropout),
    ):
        if rate is not None:
            config.update({name: rate for name in names if hasattr(config, name)})
    config.update({name: 0.0 for name in _LAYER_DROPS if hasattr(config, name)})
    network = open_model(kind, model, config=config)
    tokenizer = load_hf_tokenizer(model)
    old_size = len(tokenizer)
    if tokenizer.add_tokens(list(added), special_tokens=True):
        if len(tokenizer) > network.get_input_embeddings().num_embeddings:
            network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        # New embeddings get the mean and the spread of the old ones, so that the model can tell
        # the added tokens apart from the first step.
        with torch.no_grad():
            embeddings = network.get_input_embeddings().weight
            embeddings[old_size : len(tokenizer)].normal_().mul_(embeddings[:old_size].std(0))
            embeddings[old_size : len(tokenizer)] += embeddings[:old_size].mean(0)
    if activation_checkpointing:
        network.activation_checkpointing_enable({"use_reentrant": False})
    return network, tokenizer
