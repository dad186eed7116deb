"""Calls an OpenAI-compatible server, side by side, with retries and a cache of its replies."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from convdoc.config import LanguageModelConfig
from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath

Prompt = list[dict[str, str]]

_RETRIES, _MAX_TOKENS = 4, 600


def _fields_in(reply: str) -> dict[str, Any]:
    """Returns the first JSON object of a reply, or no fields if it has none."""
    reply = reply.rpartition("</think>")[2]
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(reply, reply.index("{"))[0]
    return {}


class LanguageModel:
    """A client that counts its calls and tokens in `usage`."""

    def __init__(self, settings: LanguageModelConfig, key: str | None, cache: StoragePath) -> None:
        import openai  # an extra, which the commands check for

        self._settings, self._cache, self.usage = settings, cache, Counter[str]()
        self._client = openai.OpenAI(
            base_url=settings.url,
            api_key=key or "none",  # the client needs one, and a local server does not
            max_retries=_RETRIES,
            timeout=settings.timeout,
        )

    def _call(self, prompt: Any) -> tuple[str, Mapping[str, int]]:
        import openai

        settings = self._settings
        request = json.dumps([settings.model, prompt])
        file = self._cache / f"{hashlib.sha256(request.encode()).hexdigest()[:32]}.json"
        if file.exists():
            return file.read_json()["reply"], {"cached": 1}
        # No error of the server is passed on, since its text may repeat the key.
        try:
            response = self._client.chat.completions.create(
                model=settings.model, messages=prompt, temperature=0, max_tokens=_MAX_TOKENS
            )
            reply = response.choices[0].message.content or ""
        except openai.BadRequestError:
            return "", {"refused": 1}
        except openai.APIStatusError as error:
            way_out = (
                "set OPENAI_API_KEY" if error.status_code in (401, 403) else "check url and model"
            )
            problem = f"answered with status {error.status_code}; {way_out}"
        except openai.APIConnectionError:
            problem = "cannot be reached, or took longer than pages.llm.timeout"
        except (AttributeError, IndexError, TypeError, ValueError):  # no chat completion came back
            return "", {"calls": 1}
        else:
            file.write_json({"reply": reply})
            tokens = {
                n: getattr(response.usage, n, 0) or 0
                for n in ("prompt_tokens", "completion_tokens")
            }
            return reply, {"calls": 1, **tokens}
        raise ConvdocError(f"pages.llm: {settings.url} {problem}")

    def predict(self, prompts: Sequence[Prompt]) -> list[dict[str, Any]]:
        """Returns the fields of the JSON object in each reply. A malformed reply has none."""
        with ThreadPoolExecutor(self._settings.concurrency) as threads:
            replies = list(threads.map(self._call, prompts))
        for _, usage in replies:
            self.usage.update(usage)
        return [_fields_in(reply) for reply, _ in replies]
