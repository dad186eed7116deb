"""Writes docs/job-file.md from the job file's types: python docs/job_file.py"""

import json
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from convdoc import config
from convdoc.jobfile import sections_of
from convdoc.sweep import space

PAGE = Path(__file__).with_name("job-file.md")
INTRODUCTION = """\
# The job file

<!-- Written by docs/job_file.py from the types in convdoc/config.py. Edit those. -->

A job is a YAML file, `key=value` overrides after it, or both:

```sh
convdoc run jobs/doc2dial.yaml adapt.rounds=3 responder=null 'target.domains=[ssa]'
convdoc run target.conversations=chats.jsonl output=runs/mine
```

Only `output` and `target.conversations` are required. `null` switches a section off. An unknown
key, a wrong type or a missing path is refused before Ray starts. A run's own `job.yaml` has every
setting resolved, and is a job file itself.
"""
SECTIONS: list[tuple[str, type[config.Config]]] = [
    ("Top level", config.Job),
    ("`source`, `target`", config.CorpusConfig),
    ("`validation`, `test`", config.EvalCorpusConfig),
    ("`columns`, in any corpus", config.ColumnsConfig),
    ("`mask`", config.MaskConfig),
    ("`pages`", config.PagesConfig),
    ("`pages.llm`", config.LanguageModelConfig),
    ("`reader`", config.ReaderConfig),
    ("`writer`", config.WriterConfig),
    ("`responder`", config.ResponderConfig),
    ("An entry of `first`", config.PretrainingConfig),
    ("`adapt`", config.AdaptConfig),
    ("`adapt.discriminator`", config.DiscriminatorConfig),
    ("`scale`", config.ScaleConfig),
    ("`tune`, in a space file", space.TuneConfig),
    ("An entry of `tune.space`", space.RangeConfig),
]
NAMES = {int: "whole number", float: "number", str: "text", bool: "true, false", type(None): "null"}


def values(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return values(arguments[0])
    if origin is Literal:
        return ", ".join(map(str, arguments))
    if origin in (Union, types.UnionType):
        return ", ".join(map(values, arguments))
    return {list: "list", tuple: "two numbers", dict: "mapping"}.get(origin) or NAMES.get(
        annotation, "section"
    )


def rows(section: type[config.Config]) -> Iterator[str]:
    for name, field in sorted(section.model_fields.items(), key=lambda item: item[0] != "model"):
        if field.is_required():
            default = "required"
        elif field.default and any(sections_of(field.annotation)):
            default = "on"
        else:
            default = f"`{json.dumps(field.default).strip(chr(34))}`"
        meaning = " ".join((field.description or "").split())
        yield f"| `{name}` | {values(field.annotation)} | {default} | {meaning} |\n"


def page() -> str:
    parts = [INTRODUCTION]
    for title, section in SECTIONS:
        about = f"{' '.join(section.__doc__.split())}\n\n" if section.__doc__ else ""
        parts.append(
            f"\n## {title}\n\n{about}| key | values | default | meaning |\n|---|---|---|---|\n"
        )
        parts.extend(rows(section))
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
