"""One JSON object a line on stderr, from our own code and from libraries alike."""

import logging
import sys
from typing import ClassVar, TextIO, cast

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def _lead_with_time(_logger: WrappedLogger, _method: str, record: EventDict) -> EventDict:
    return {key: record[key] for key in ("time", "level", "event") if key in record} | dict(record)


class _LogFile:
    """A file to which a write never fails its caller, who may be in the middle of a clean-up."""

    last_error: ClassVar[OSError | None] = None

    def __init__(self, file: TextIO | None) -> None:
        self._file = file

    def write(self, text: str) -> None:
        """Each line is flushed, so what was logged before a request survives a kill just after it."""
        file = self._file or sys.stderr
        try:
            file.write(text)
            file.flush()
            _LogFile.last_error = None
        except OSError as error:
            _LogFile.last_error = error

    def flush(self) -> None:
        pass


def why_not_written() -> str | None:
    """Return why the latest log line was lost, as to a closed pipe or a full disk. None if it was written."""
    error = _LogFile.last_error
    return None if error is None else error.strerror or str(error)


def configure_logs(level: str = "info", file: TextIO | None = None) -> None:
    """Send our logs from `level` up, and libraries' from warnings up, to the file or else stderr, as JSON lines."""
    log_file = _LogFile(file)
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
        structlog.processors.format_exc_info,
    ]
    rendering: list[Processor] = [_lead_with_time, structlog.processors.JSONRenderer(default=str)]
    structlog.configure(
        processors=[*stamps, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(cast(TextIO, log_file)),
    )
    handler = logging.StreamHandler(log_file)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    # Libraries stay at warnings whatever our level: at debug, the Kubernetes client logs whole replies.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
