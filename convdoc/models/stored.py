"""The settings that inference needs, stored beside a model's weights as convdoc.json."""

import json
from pathlib import Path

from packaging.version import Version
from pydantic import ValidationError

from convdoc.config import Config, ConfigT, StoredReaderConfig
from convdoc.errors import FORMAT, ConvdocError, check_format
from convdoc.jobfile import describe
from convdoc.models.configs import check_model, open_config

SETTINGS_FILE = "convdoc.json"
DISCRIMINATOR_FILE = "discriminator.safetensors"  # beside a reader's weights, for the next round
_FIRST_TRANSFORMERS = Version("5.27")  # convdoc never saves with an older transformers


def dump_settings(kind: str, settings: Config) -> bytes:
    content = {"format": FORMAT, "kind": kind, "settings": settings.model_dump()}
    return json.dumps(content, indent=2).encode() + b"\n"


def _settings_on_hub(model: str) -> Path | None:
    """Downloads a Hub model's settings. Returns None only if the model is known to have none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(model, SETTINGS_FILE))
    except LocalEntryNotFoundError:
        noted_as_missing = try_to_load_from_cache(model, SETTINGS_FILE) is not None
        saved_by = Version(open_config(model).transformers_version or "0")
        if noted_as_missing or saved_by < _FIRST_TRANSFORMERS:
            return None
        raise ConvdocError(
            f"the Hub cannot be reached to see whether {model} has a {SETTINGS_FILE}; "
            "use the model once while online, or give its folder"
        ) from None
    except EntryNotFoundError:
        return None


def load_settings(model: str, kind: str, group: type[ConfigT]) -> ConfigT:
    """Loads the settings from a model's folder or Hub repository, or else the defaults."""
    file = Path(model, SETTINGS_FILE) if Path(model).is_dir() else _settings_on_hub(model)
    if not file or not file.exists():
        return group()
    try:
        content = json.loads(file.read_bytes())
        check_format(content["format"], file)
        if content["kind"] != kind:
            raise ConvdocError(f"{model} is a {content['kind']}, and a {kind} is needed here")
        return group.model_validate(content["settings"])
    except ValidationError as error:
        raise ConvdocError(f"{file}: {describe(error, group)}") from None
    except (ValueError, KeyError, TypeError):
        raise ConvdocError(f"{file} is not JSON with format, kind and settings") from None


def load_reader_settings(model: str) -> StoredReaderConfig:
    """Loads a reader's inference settings, and checks that the model can serve as a reader."""
    open_config(model)
    settings = load_settings(model, "reader", StoredReaderConfig)
    check_model("model", model, False, settings.max_length)
    return settings
