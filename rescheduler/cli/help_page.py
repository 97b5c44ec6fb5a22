"""A command's `--help`: its examples, what it does, and its flags under headings."""

from itertools import takewhile
from typing import Any

from typer.core import TyperArgument, TyperCommand

# Headings for a command's own flags. A setting gets its heading from its class, and those of one name are merged.
ACTION, INPUT_OUTPUT, WHAT_IF, GENERAL = "What to do", "Input and output", "What if", "General"
_LAST = ("What is critical, and what is protected", "Cluster", GENERAL)
_PROMPT = "$ "


class CommandWithHeadings(TyperCommand):
    """A command whose help opens with the lines of its docstring that begin with `$ `, and groups its flags.

    typer itself groups flags only when it draws boxes around them, and spells arguments with their Python types.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_spelling(each) for each in self.params if isinstance(each, TyperArgument))]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        lines = (self.help or "").splitlines()
        with formatter.section("Examples"):
            for line in (each for each in lines if each.startswith(_PROMPT)):
                formatter.write(f"  {line.removeprefix(_PROMPT)}\n")  # never wrapped, so that it can be pasted
        formatter.write_paragraph()
        formatter.write_text("\n".join(each for each in lines if not each.startswith(_PROMPT)).strip())

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], ACTION: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((_spelling(parameter), parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                heading = GENERAL if "--help" in parameter.opts else getattr(parameter, "rich_help_panel", None)
                spellings = record[0].replace("<", "").replace(">", "")
                text = record[1] + (self._not_settings() if parameter.name == "config" else "")
                sections.setdefault(heading or "Options", []).append((spellings, text))
        for heading in (*(each for each in sections if each not in _LAST), *_LAST):
            if rows := sections.get(heading):
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def _not_settings(self) -> str:
        """Return a sentence that names the command's own flags, which are those declared before `--config`."""
        own = takewhile(lambda each: each.name != "config", self.params)
        flags = [each.opts[0] for each in own if not isinstance(each, TyperArgument)]
        return f" Only on the command line: {', '.join(flags)}." if flags else ""


def _spelling(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()
