import pytest
import torch
import transformers

from convdoc.models.beams import beam_search

END, PAD = 2, 1


def network_of(family):
    """With few tokens, flat logits and a push towards the end, outputs vary in length."""
    torch.manual_seed(0)
    ids = {"vocab_size": 14, "eos_token_id": END, "pad_token_id": PAD, "decoder_start_token_id": 0}
    if family == "t5":
        config = transformers.T5Config(
            d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, **ids
        )
    else:
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
        sides = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
        config = transformers.BartConfig(d_model=16, init_std=0.5, **sides, **ids)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    network.generation_config.forced_eos_token_id = None

    def push(module, inputs, logits):
        is_end = torch.arange(14, device=logits.device) == END
        return logits / logits.std(-1, keepdim=True) + is_end

    network.lm_head.register_forward_hook(push)
    return network


@pytest.mark.parametrize("family", ["bart", "t5"])
@pytest.mark.parametrize(("beams", "no_repeat"), [(1, 2), (2, 0), (4, 2)])
@pytest.mark.parametrize("check_every", [1, 8])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@torch.no_grad()
def test_it_finds_what_generate_does(family, beams, no_repeat, check_every, device):
    network = network_of(family).to(device)
    mask = (torch.arange(9) < torch.randint(2, 10, (24, 1))).long()
    batch = {"input_ids": torch.randint(3, 14, (24, 9)), "attention_mask": mask}
    given = torch.cat([torch.zeros(24, 1, dtype=torch.long), torch.randint(3, 14, (24, 2))], 1)
    batch, given = {name: tensor.to(device) for name, tensor in batch.items()}, given.to(device)
    found = beam_search(network, batch, given, beams, 20, no_repeat, check_every)
    expected = network.generate(
        **batch,
        decoder_input_ids=given,
        num_beams=beams,
        max_new_tokens=20,
        no_repeat_ngram_size=no_repeat,
    )[:, 3:].tolist()
    assert found == [ids[: ids.index(END) + 1] if END in ids else ids for ids in expected]
    assert len(set(map(len, found))) > 1
