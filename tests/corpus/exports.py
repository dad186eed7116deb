"""Writes small exports, and reads them back in a form that is easy to compare."""

import csv
import json

import pytest

from convdoc import ConvdocError
from convdoc.config import ExportSchema
from convdoc.corpus.reading import CorpusReader

EXCHANGE = [("user", "Is there a fee?"), ("expert", "There is no fee.")]
QUESTION, REPLY = (text for _, text in EXCHANGE)


def conversations(location, **schema):
    return list(CorpusReader(None, schema=ExportSchema(**schema)).conversations(str(location)))


def read(location, **schema):
    found = conversations(location, **schema)
    return {c["id"]: [(turn["role"], turn["text"]) for turn in c["turns"]] for c in found}


def refusal(location, **schema):
    with pytest.raises(ConvdocError) as error:
        read(location, **schema)
    return str(error.value)


def save(file, rows, separator=","):
    with open(file, "w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows(rows)
    return file


def save_json(file, content):
    file.write_text(json.dumps(content))
    return file
