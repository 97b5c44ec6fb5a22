"""Keeps docs/settings.md true. Run as a module, it writes the page's tables again."""

from pathlib import Path

from rescheduler.cli.main import load_command
from rescheduler.cli.options import settings_of

PAGE = Path(__file__).parents[2] / "docs/settings.md"
END_OF_PROSE = "-->\n"
ON_THE_PAGE = ("run", "simulate", "drain", "make-room", "nanny", "rightsize")


def generated():
    """One table for each set of commands that share settings."""
    rows = {}
    for command in ON_THE_PAGE:
        for setting in settings_of(load_command(command)):
            if not setting.hidden:
                default = setting.default_text and f"`{setting.default_text}`"
                row = f"| `{setting.flag}` | {default} | {setting.field.description} |\n"
                rows.setdefault(row, []).append(command)
    tables = {}
    for row, commands in rows.items():
        tables.setdefault(", ".join(commands), []).append(row)
    header = "| Flag | Default | Meaning |\n|---|---|---|\n"
    return "".join(f"\n## {commands}\n\n{header}{''.join(table)}" for commands, table in tables.items())


def test_the_page_lists_every_setting():
    tables = PAGE.read_text().partition(END_OF_PROSE)[2]
    assert tables == generated(), "run: .venv/bin/python -m tests.cli.test_settings_page"


def test_every_setting_is_described_and_declared_once():
    for command in ON_THE_PAGE:
        settings = settings_of(load_command(command))
        assert len({setting.name for setting in settings}) == len(settings), command
        assert [setting.name for setting in settings if not (setting.hidden or setting.field.description)] == []


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(END_OF_PROSE)[0] + END_OF_PROSE + generated())
