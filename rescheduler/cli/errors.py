"""The one place where an exception becomes a message and an exit code."""

import signal
import traceback

import typer

from rescheduler.cli.console import notice
from rescheduler.errors import BadInput, Failure

INTERRUPTED = 128 + signal.SIGINT
_PIPE_CLOSED = 141
_BUG = 70


def report(error: BaseException, *, least_code: int = 1) -> int:
    """Print what the user needs to know of the error, and return the exit code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case KeyboardInterrupt():
            return INTERRUPTED
        case BrokenPipeError():
            return _PIPE_CLOSED
        case Failure():
            notice("error", str(error))
            return max(error.exit_code, least_code)
        case typer.TyperException():
            context = getattr(error, "ctx", None)
            command = context.command_path if context else "rescheduler"
            message = error.format_message().replace("Value error, ", "").rstrip(".")
            notice("error", f"{message}; see `{command} --help`".replace("?; s", "? S"))
            return BadInput.exit_code
        case OSError(strerror=str(cause)):
            notice("error", f"{error.filename}: {cause}" if error.filename else cause)
            return least_code
        case _:
            traceback.print_exception(error)
            notice("error", "this is a bug in rescheduler; please report it with the lines above")
            return _BUG
