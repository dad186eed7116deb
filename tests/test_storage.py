import pytest

from convdoc import ConvdocError
from convdoc.storage import StoragePath


def test_a_uri_takes_names_and_globs_as_typed(tmp_path):
    (tmp_path / "März #1.csv").write_text("a")
    for name in ("März #1.csv", "März #[0-9]*"):
        assert [f.read_bytes() for f in StoragePath.at(f"file://{tmp_path}/{name}").inputs()] == [
            b"a"
        ]


def test_a_uri_that_cannot_be_opened_is_refused_without_its_secret():
    with pytest.raises(ConvdocError, match=r"^foo://\.\.\. is not a URI"):
        StoragePath.at("foo://user:secret@host/path")
