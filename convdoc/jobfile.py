"""Reads a job file and its dotted overrides, and refuses a bad one before anything starts."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any, get_args
from urllib.parse import urlsplit

import yaml
from pydantic import ValidationError

from convdoc.config import Config, ConfigT, CorpusConfig, Job, MaskConfig, PagesConfig
from convdoc.errors import FORMAT, ConvdocError, check_format
from convdoc.storage import StoragePath, is_uri

HUB_CORPUS = "hub:"  # hub:rajpurkar/squad names a corpus on the Hugging Face Hub
_CORPUS_FILES = ("conversations", "documents", "labels")
_MODELS = ("model", "detector", "embedder", "entailment", "ranker")
# YAML would read the path "runs/a #2" as "runs/a", and "2026" as a number.
_PATHS = ("output", "data", "catalog", *_CORPUS_FILES, *_MODELS)
# Where `ray job submit --working-dir` unpacks its upload, for as long as the job runs.
_WORKING_DIRECTORY = re.compile(r"/.*/runtime_resources/working_dir_files/[^/]+")
_RECORDED = ("convdoc", "ray", "torch", "transformers", "deepspeed", "pyarrow")


class _Loader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys and ignores empty sections.

    Plain YAML silently keeps the last of two equal keys. It also reads a section whose keys are all
    commented out as null, which would switch the section off.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
            seen.add(str(key.value))
        node.value = [
            (key, value)
            for key, value in node.value
            if not (value.tag.endswith(":null") and not value.value and key.value in _SECTIONS)
        ]
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ConvdocError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def read_mapping(file: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a job file or a space file into a dict, without its `format` and `versions` keys."""
    storage_path = StoragePath.at(file)
    if not storage_path.exists() or storage_path.is_folder():
        raise ConvdocError(f"{file}: no such file")
    if storage_path.name.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")):
        raise ConvdocError(f"{file} is not a job file; pass it as target.conversations={file}")
    content = parse_yaml(storage_path.read_bytes(), file) or {}
    if not isinstance(content, dict):
        raise ConvdocError(f"{file} should hold `key: value` lines")
    check_format(content.pop("format", FORMAT), file)
    if content.pop("versions", None):  # a run's own job.yaml
        if "anchoring" not in content:
            _keep_first_release_defaults(content)
        if isinstance(adapt := content.get("adapt"), dict):
            adapt.setdefault("label_unmatched", False)  # as in the runs stored without this key
    return content


def _keep_first_release_defaults(content: dict[str, Any]) -> None:
    """Gives a job that release 0.1.0 stored the values it had for the settings added since, so that
    its run resumes."""
    content["anchoring"] = "overlap"
    if isinstance(adapt := content.get("adapt"), dict):
        adapt.setdefault("epochs", 1)
        has_manual = isinstance(target := content.get("target"), dict) and target.get("documents")
        if adapt.get("documents") == "auto" and not has_manual:
            adapt["documents"] = "written"


def load_job(job: Job | str | os.PathLike[str] | None = None, overrides: Iterable[str] = ()) -> Job:
    """Loads a job or a job file, and applies overrides such as "adapt.rounds=3"."""
    content = job.model_dump() if isinstance(job, Job) else read_mapping(job) if job else {}
    if "tune" in content:
        raise ConvdocError(f"{job} is a space file; give it to `convdoc tune`")
    return settings_from(Job, overrides, content)


def overridden(content: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Applies key=value overrides to `content` in place, and returns it."""
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key:
            raise ConvdocError(f"{override!r} is not an override; write key=value, as in seed=1")
        if not value.strip() and key.rpartition(".")[2] in _SECTIONS:
            raise ConvdocError(f"{key}= has no value; write {key}=null to switch it off")
        verbatim = key.rpartition(".")[2] in _PATHS or "columns." in key
        verbatim = verbatim and value != "null"
        assign(content, key, value if verbatim else parse_yaml(value, key))
    return content


def settings_from(
    group: type[ConfigT], overrides: Iterable[str] = (), content: dict[str, Any] | None = None
) -> ConfigT:
    """Validates `content` and the overrides as a `group`, and raises a readable error if
    invalid."""
    try:
        return group.model_validate(overridden(content or {}, overrides))
    except ValidationError as error:
        raise ConvdocError(describe(error, group)) from None


def assign(content: dict[str, Any], key: str, value: Any) -> None:
    """Sets a dotted key in nested dicts, creating any missing sections."""
    *sections, name = key.split(".")
    for section in sections:
        if content.get(section) is None:
            content[section] = {}
        content = content[section]
        if not isinstance(content, dict):
            raise ConvdocError(f"{key}: {section} has no keys; set it as a whole")
    content[name] = value


def sections_of(annotation: Any) -> Iterator[type[Config]]:
    """Yields the config classes that a type annotation contains."""
    if isinstance(annotation, type) and issubclass(annotation, Config):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_of(argument)


def keys_of(section: type[Config], prefix: str = "") -> Iterator[str]:
    """Yields every dotted key of a config class, including the nested keys."""
    for name, field in section.model_fields.items():
        yield prefix + name
        for inner in sections_of(field.annotation):
            yield from keys_of(inner, f"{prefix}{name}.")


_SECTIONS = {key.split(".")[-2] for key in keys_of(Job) if "." in key}


def nearest(key: str, keys: Iterable[str]) -> str:
    """Suggests a valid key for an unknown key: the same name in another section, or a similar
    spelling."""
    keys = list(keys)
    if (placed := f"target.{key}") in keys or (placed := key.removeprefix("target.")) in keys:
        return placed
    moved = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2]]
    spelled = difflib.get_close_matches(key, keys, n=1, cutoff=0.9)
    return (spelled or difflib.get_close_matches(key, moved or keys, n=1, cutoff=0))[0]


def describe(error: ValidationError, section: type[Config]) -> str:
    """Formats a pydantic error as one line for each invalid key."""
    keys = list(keys_of(section))
    problems: dict[str, str] = {}
    # A misspelt key also shows as a missing one, so the unknown keys come first.
    for problem in sorted(error.errors(), key=lambda p: p["type"] != "extra_forbidden"):
        path = [part for part in problem["loc"] if isinstance(part, str)]
        if problem["type"] == "extra_forbidden":
            key = ".".join(path)
            problems[key] = f"{key}: unknown key; the nearest valid one is {nearest(key, keys)}"
            continue
        while path and ".".join(path) not in keys:  # pydantic adds the name of a union's member
            path.pop()
        key = ".".join(path) or "job"
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if problem["type"] == "missing":
            problems[key] = f"{key}: required; add it to the job file or pass {key}=..."
        elif problem["type"] == "value_error":
            problems[key] = f"{key}: {message}"
        elif key in problems:
            problems[key] += f", or {message}"
        else:
            problems[key] = f"{key}: got {problem['input']!r}, but it {message}"
    return "\n".join(problems.values())


def _refuse_secret(key: str, location: str) -> None:
    if is_uri(location) and urlsplit(location).password:
        raise ConvdocError(
            f"{key}: the URI holds a secret, which job.yaml would keep; "
            "put it in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
        )


def locate(key: str, location: str | os.PathLike[str], folder: str | None = None) -> str:
    """Returns an input's absolute location, and raises an error if it does not exist. A relative
    path starts from `folder`, if given."""
    location = os.path.expanduser(location)
    if location.startswith(HUB_CORPUS):
        return location
    if folder and not is_uri(location) and not os.path.isabs(location):
        base, mark, query = folder.partition("?") if is_uri(folder) else (folder, "", "")
        location = f"{base.rstrip('/')}/{location}".removesuffix("/.") + mark + query
    _refuse_secret(key, location)
    storage_path = StoragePath.at(location)
    if not storage_path.exists() and not storage_path.inputs():
        names = [sibling.name for sibling in storage_path.parent.children()]
        close = difflib.get_close_matches(storage_path.name, names, n=1)
        hint = f"; did you mean {storage_path.parent / close[0]}?" if close else ""
        raise ConvdocError(f"{key}: {storage_path} does not exist{hint}")
    return storage_path.path if storage_path.is_local else location


def locate_model(key: str, model: str | os.PathLike[str]) -> str:
    """Returns a Hub name unchanged, and a path in its absolute form."""
    model = os.fspath(model)
    if model.startswith((".", "/", "~")) or model.count("/") > 1 or os.path.exists(model):
        return locate(key, model)
    return model


def models_in(key: str, section: MaskConfig | PagesConfig | None) -> dict[str, str]:
    """The models that a section names, by their dotted keys."""
    named = {f"{key}.{name}": getattr(section, name, None) for name in _MODELS}
    return {name: model for name, model in named.items() if model and model != "auto"}


def located[WithModels: (MaskConfig, PagesConfig)](key: str, section: WithModels) -> WithModels:
    """Returns the section with its models' paths checked and made absolute."""
    models = models_in(key, section).items()
    paths = {name.rpartition(".")[2]: locate_model(name, model) for name, model in models}
    if isinstance(section, PagesConfig) and section.catalog:
        paths["catalog"] = locate(f"{key}.catalog", section.catalog)
    return section.model_copy(update=paths)


def resolve(job: Job) -> Job:
    """Returns the job with its input paths checked and made absolute. The validation and test sets
    inherit the target's documents and domains, unless they set their own."""
    content = job.model_dump()

    def resolve_corpus(key: str, corpus: dict[str, Any]) -> None:
        for name in _CORPUS_FILES:
            if corpus[name]:
                corpus[name] = locate(f"{key}.{name}", corpus[name], job.data)

    for key in ("source", "target", "validation", "test"):
        if isinstance(getattr(job, key), CorpusConfig):
            resolve_corpus(key, content[key])
    for scored in filter(None, (content["validation"], content["test"])):
        for name in ("documents", "domains"):
            scored[name] = content["target"][name] if scored[name] is None else scored[name]
    for key in ("reader", "writer", "responder"):
        if section := content[key]:
            section["model"] = locate_model(f"{key}.model", section["model"])
            for corpus in section["first"]:
                resolve_corpus(f"{key}.first", corpus)
    for key in ("mask", "pages"):
        if content[key]:
            content[key] = located(key, getattr(job, key)).model_dump()
    _refuse_secret("output", job.output)
    output = job.output if is_uri(job.output) else StoragePath.at(job.output).path
    if _WORKING_DIRECTORY.match(output):
        raise ConvdocError(
            f"output: {job.output} lies in the job's working directory, which Ray deletes when "
            "the job ends; give a URI, or an absolute path that all nodes share"
        )
    return Job.model_validate(content | {"output": output, "data": None})


def inputs_of(job: Job) -> dict[str, str]:
    """Returns the location of each corpus and model, by dotted key."""
    corpora = {key: getattr(job, key) for key in ("source", "target", "validation", "test")}
    inputs = {}
    for key in ("reader", "writer", "responder"):
        if section := getattr(job, key):
            inputs[f"{key}.model"] = section.model
            corpora |= {f"{key}.first[{n}]": corpus for n, corpus in enumerate(section.first)}
    inputs |= models_in("mask", job.mask) | models_in("pages", job.pages)
    for key, corpus in corpora.items():
        for name in _CORPUS_FILES:
            if location := getattr(corpus, name, None):
                inputs[f"{key}.{name}"] = location
    return inputs


def with_relative_paths(content: Any) -> Any:
    """Makes paths inside a Ray job's temporary working directory relative, so that they stay valid
    in the next submission."""
    if isinstance(content, dict):
        return {key: with_relative_paths(value) for key, value in content.items()}
    if isinstance(content, list):
        return [with_relative_paths(value) for value in content]
    return _WORKING_DIRECTORY.sub(".", content) if isinstance(content, str) else content


def dump_job(job: Job) -> str:
    """Returns the job as YAML, with the versions of the main packages."""
    versions = {name: version(name) for name in _RECORDED}
    content = {"format": FORMAT, **with_relative_paths(job.model_dump()), "versions": versions}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
