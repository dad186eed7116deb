"""Connects to Ray, logs output and turns failures into one clear message, for the commands."""

import tempfile
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from convdoc.config import ScaleConfig
from convdoc.engine.failures import known_cause, summarize_error
from convdoc.errors import ConvdocError
from convdoc.runfolder import LOG
from convdoc.storage import StoragePath
from convdoc.terminal import Terminal, redirect_output

if TYPE_CHECKING:
    from convdoc.stages.stage import RunContext


@contextmanager
def logged(log: Path, shown: object) -> Iterator[Terminal]:
    """Redirects library output to `log`. An error with no known cause refers the user to the log,
    under the name `shown`."""
    with redirect_output(log) as terminal:
        try:
            yield terminal
        except Exception as error:
            traceback.print_exc()
            if isinstance(error, ConvdocError):
                if error.__cause__ is None or known_cause(error.__cause__):
                    raise
                raise ConvdocError(f"{error}\nThe details are in {shown}") from error
            message = known_cause(error) or f"{summarize_error(error)}\nThe details are in {shown}"
            raise ConvdocError(str(message)) from error


@contextmanager
def log_to_folder(output: StoragePath) -> Iterator[Terminal]:
    """Logs to the run's folder. For remote storage, the log is uploaded when the run ends."""
    log = output / LOG
    if output.is_local:
        with logged(Path(log.path), log) as terminal:
            yield terminal
        return
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, LOG)
        local.write_bytes(log.read_bytes() if log.exists() else b"")
        try:
            with logged(local, log) as terminal:
                yield terminal
        finally:
            with suppress(OSError):  # a failed upload must not hide the run's own error
                log.write_bytes(local.read_bytes())


@contextmanager
def running(
    folder: StoragePath, inputs: Mapping[str, str], scale: ScaleConfig, terminal: Terminal
) -> Iterator["RunContext"]:
    """Connects to Ray and yields a run context whose stages are stored under `folder`. `inputs`
    maps setting keys to the locations that the nodes must be able to read."""
    from convdoc.engine.cluster import connected
    from convdoc.engine.layout import plan_layout
    from convdoc.engine.preflight import check_nodes
    from convdoc.stages.stage import RunContext

    with connected(scale.address):
        layout = plan_layout(scale)
        check_nodes(inputs, folder)
        terminal.say(f"Running on {layout}.")
        # Losing every GPU node must not move the job to a CPU.
        scale = scale.subset(ScaleConfig, device="gpu" if layout.gpu else "cpu")
        yield RunContext(folder / "stages", folder / "tensorboard", scale, terminal)
