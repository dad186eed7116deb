"""The one exception that convdoc raises on purpose, and the check on stored format versions."""

FORMAT = 1  # of the job file, the run folder, checkpoints and model settings


class ConvdocError(Exception):
    """A failure that the user can fix. The message names the cause and the remedy."""


def check_format(found: object, where: object, newest: int = FORMAT) -> None:
    """Raises if the format version `found` in the file `where` is not from 1 to `newest`."""
    if found not in range(1, newest + 1):
        is_newer = isinstance(found, int) and found > newest
        remedy = "upgrade convdoc" if is_newer else "the file is damaged, or is not convdoc's"
        raise ConvdocError(
            f"{where} has format {found!r}, and this convdoc reads format {newest}; {remedy}"
        )
