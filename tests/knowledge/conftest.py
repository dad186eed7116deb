import pytest

from convdoc.device import Device
from convdoc.knowledge.languages import ENGLISH, Language
from convdoc.knowledge.models import KnowledgeModels


@pytest.fixture(scope="package")
def models():
    """The default models for English."""
    return KnowledgeModels(
        *ENGLISH.values(), Language(codes=["en"], brands=[], catalog=None), Device()
    )
