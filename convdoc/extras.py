"""Checks that an optional dependency is installed, and names its extra if it is not."""

from importlib.util import find_spec

from convdoc.errors import ConvdocError

# The modules that each extra of pyproject.toml provides, and the feature that needs them.
EXTRAS = {
    "datasets": ("reading a Hugging Face dataset", ["datasets"]),
    "llm": ("pages.llm", ["openai"]),
    "optuna": ("tune.search=optuna", ["optuna"]),
    "pdf": ("reading a PDF", ["pdfminer", "spellchecker"]),
    "serve": ("serving", ["fastapi", "uvicorn", "watchfiles"]),
    "xlsx": ("an xlsx workbook", ["openpyxl"]),
}


def require_extra(extra: str) -> None:
    feature, modules = EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise ConvdocError(
            f"{feature} needs convdoc's extra {extra!r}; install it from a checkout with "
            f"`pip install '.[{extra}]'`, or with `uv sync --extra {extra}`"
        )
