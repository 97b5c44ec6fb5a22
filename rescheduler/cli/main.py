"""The entry point. A command's module is imported only when that command is asked for, which keeps start-up quick."""

import gc
import io
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup, TyperOption

from rescheduler import __version__
from rescheduler.cli.help_page import CommandWithHeadings
from rescheduler.cli.streams import drop_unwritable_output

if TYPE_CHECKING:
    from rescheduler.cli.options import Command, Setting

# Most of our objects live long and have no reference cycle, so the default would collect often and in vain.
_GC_THRESHOLDS = (20_000, 20, 100)

COMMANDS = {
    "run": "Rescue critical pods as they get stuck.",
    "status": "Show what is wrong right now, worst first.",
    "snapshot": "Record a cluster to a file.",
    "simulate": "Show the plan for each pending critical pod.",
    "explain": "Say why a pod or workload is stuck, or if a pod could be a victim.",
    "drill": "Find where a critical pod would have no place.",
    "drain": "Empty nodes safely, or forecast whether they would drain.",
    "make-room": "Move pods so that a pending pod fits, with nobody stranded.",
    "audit": "Say who was evicted, when and why.",
    "nanny": "Size an add-on with the cluster.",
    "rightsize": "Recommend requests from Prometheus.",
}
# These exit 1 to say that a pod is blocked, so a failure must not.
_VERDICT_COMMANDS = {"status", "simulate", "explain", "drill", "drain", "make-room"}
_ORIGINAL_ENTRY_POINT = "/rescheduler"
_ORIGINAL_FLAGS = {
    "--grace-period",
    "--housekeeping-interval",
    "--initial-delay",
    "--kube-api-content-type",
    "--listen-address",
    "--pod-scheduled-timeout",
    "--running-in-cluster",
    "--system-namespace",
}
_OWN_FLAGS = {"-h", "--help", "--version", "--install-completion", "--show-completion"}


def main() -> NoReturn:
    gc.set_threshold(*_GC_THRESHOLDS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    program, *arguments = sys.argv
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    command = implied_command(program, arguments, unattended_in_pod=in_pod and not os.isatty(0))
    code = invoke([command, *arguments] if command else arguments, program=PurePath(program).name)
    drop_unwritable_output()
    sys.exit(code)


def implied_command(program: str, arguments: Sequence[str], *, unattended_in_pod: bool) -> str | None:
    """Return the command meant by a manifest written for the original rescheduler or for addon-resizer, if any.

    `run` evicts, so it is implied only by what nobody types by accident: one of the original's flags, or its entry
    point in a pod with no terminal.
    """
    if PurePath(program).name == "pod_nanny":
        return "nanny"
    if arguments and (not arguments[0].startswith("-") or arguments[0] in _OWN_FLAGS):
        return None
    has_original_flag = any(argument.partition("=")[0] in _ORIGINAL_FLAGS for argument in arguments)
    return "run" if has_original_flag or (program == _ORIGINAL_ENTRY_POINT and unattended_in_pod) else None


def invoke(arguments: Sequence[str], *, program: str = "rescheduler") -> int:
    """Run one command line and return its exit code."""
    try:
        result = _root().main(
            list(arguments) or ["--help"],
            prog_name="kubectl rescheduler" if program == "kubectl-rescheduler" else "rescheduler",
            standalone_mode=False,
        )
        if isinstance(result, BaseException):
            raise result
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt, BaseExceptionGroup) as error:
        from rescheduler.cli.errors import report

        return report(error, least_code=2 if _VERDICT_COMMANDS.intersection(arguments[:1]) else 1)
    return int(result or 0)


def load_command(name: str) -> "Command":
    command: Command = import_module(f"rescheduler.cli.commands.{name.replace('-', '_')}").command
    return command


def _every_setting() -> Iterator["Setting"]:
    from rescheduler.cli.options import settings_of

    for name in COMMANDS:
        yield from settings_of(load_command(name))


class _Subcommand(CommandWithHeadings):
    """A command that also accepts Go's `--flag=true` and `--flag=false`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from rescheduler.cli.options import rewrite_go_booleans

        switches = {
            spelling: next(iter(option.secondary_opts), None)
            for option in self.params
            if isinstance(option, TyperOption) and option.is_flag
            for spelling in option.opts
        }
        if self.name in ("drain", "make-room"):  # as in kubectl, this flag's value may be left out
            args = ["--dry-run=client" if each == "--dry-run" else each for each in args]
        return super().parse_args(ctx, args if ctx.resilient_parsing else rewrite_go_booleans(args, switches))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError) as error:
            # Handed back as a result, since typer would turn these two into exit code 1.
            return error


class _LazyGroup(TyperGroup):
    """Lists commands by their summaries alone, and builds the real one when it is chosen."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0].startswith("-") and args[0] not in _OWN_FLAGS and not ctx.resilient_parsing:
            flag = args[0].partition("=")[0]
            ctx.fail(f"{flag} needs a command before it, as in `{ctx.command_path} simulate {flag} ...`")
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        from rescheduler.cli.options import with_settings

        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, cls=_Subcommand)(with_settings(load_command(name), _every_setting))
        return name, typer.main.get_command(app), rest


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rescheduler {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Gets a critical pod running on a full Kubernetes cluster with the least harm.

    Only `run`, `drain`, `make-room` and `nanny` change anything. To see how your cluster stands, start with `status`.
    """


def _root() -> Any:
    app = typer.Typer(
        cls=_LazyGroup,
        callback=_overview,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name, summary in COMMANDS.items():
        app.command(name, short_help=summary)(lambda: None)
    return typer.main.get_command(app)
