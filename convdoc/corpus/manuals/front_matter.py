"""The YAML or TOML settings that open a Markdown page.

YAML is recognised by the shape of its lines, since pages often have YAML that is not valid, and
since prose between two thematic breaks can be valid YAML.
"""

import re
import tomllib

import yaml

_BLOCK = re.compile(
    r"\s*+(?:---(?:yaml)?[ \t]*+\n(?P<yaml>(?:.*+\n)*?)(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*+\n(?P<toml>(?:.*+\n)*?)\+\+\+)[ \t]*+$",
    re.M,
)
_KEY = re.compile(r"""["']?([\w$@][\w$@.:/ -]{0,60}?)["']? ?:(?:\s|$)""")
_CONTINUATION = re.compile(r"$|[\s#\]}]|-(?:\s|$)")
_YAML_TITLE = re.compile(r"""^["']?title["']? ?:(.*+(?:\n++[ \t].*+)*+)""", re.M | re.I)
_TOML_TITLE = re.compile(r"^title *=.*", re.M | re.I)
_LONGEST_TITLE = 500  # characters; YAML's parser is slow, and recurses on brackets


def _is_yaml(block: str) -> bool:
    """Whether a block looks like YAML settings. Some key must be `title` or start in lower case,
    which rules out prose such as "Note: fees apply"."""
    keys = [_KEY.match(line) for line in block.split("\n") if not _CONTINUATION.match(line)]
    return all(keys) and any(
        key[1][0].islower() or key[1].lower() == "title" for key in keys if key
    )


def _yaml_title(block: str) -> str:
    written = found[1][:_LONGEST_TITLE] if (found := _YAML_TITLE.search(block)) else ""
    try:
        title = yaml.load(f"title: {written}", yaml.BaseLoader)["title"]
    except (yaml.YAMLError, RecursionError):
        title = None
    return title if isinstance(title, str) else written


def _toml_title(block: str) -> str:
    written = found[0][:_LONGEST_TITLE] if (found := _TOML_TITLE.search(block)) else ""
    try:
        return "".join(map(str, tomllib.loads(written).values()))
    except (tomllib.TOMLDecodeError, RecursionError):
        return ""


def front_matter(source: str) -> tuple[int, str]:
    """Returns the front matter's length in characters and its title, or (0, "") if there is
    none."""
    if not (block := _BLOCK.match(source)):
        return 0, ""
    if block["toml"] is not None:
        return block.end(), _toml_title(block["toml"])
    if not _is_yaml(block["yaml"]):
        return 0, ""
    return block.end(), " ".join(_yaml_title(block["yaml"]).split())
