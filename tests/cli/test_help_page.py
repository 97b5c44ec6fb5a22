import functools
import inspect
import re
import shlex

import pytest

from rescheduler.cli import main
from rescheduler.cli.options import settings_of
from rescheduler.schema.settings.types import Settings

each_command = pytest.mark.parametrize("name", main.COMMANDS)


@pytest.fixture
def page(name, capsys):
    assert main.invoke([name, "--help"]) == 0
    return capsys.readouterr().out


def headings(page):
    return re.findall(r"^(\S.*):\n  ", page, flags=re.MULTILINE)


@each_command
def test_it_opens_with_examples_that_parse(name, page, monkeypatch):
    heading, *examples = page.split("\n\n")[1].splitlines()
    assert heading == "Examples:"
    assert examples

    # The flags are parsed and the settings validated, but the command's body is not run.
    calls, load = [], main.load_command
    monkeypatch.setattr(main, "load_command", lambda name: functools.wraps(load(name))(lambda **_: calls.append(name)))
    for example in examples:
        program, *arguments = shlex.split(example, comments=True)
        assert (program, main.invoke(arguments)) == ("rescheduler", 0), example
    assert calls == [name] * len(examples)


@each_command
def test_every_flag_is_under_one_of_a_few_headings(page):
    groups = [each for each in headings(page) if each not in ("Examples", "Arguments")]
    assert "Options" not in groups, "give the flag a rich_help_panel, or its Settings class a docstring"
    assert len(groups) <= 8
    assert groups[-3:] == ["What is critical, and what is protected", "Cluster", "General"] or "--taint-key" not in page


@each_command
def test_no_setting_is_left_out_and_no_heading_names_a_missing_one(name, page):
    command = main.load_command(name)
    listed = set(re.findall(r"(?:^  |, | / )(--[\w-]+)", page, flags=re.MULTILINE))
    assert {each.flag for each in settings_of(command) if not each.hidden} <= listed
    for parameter in inspect.signature(command).parameters.values():
        for group in getattr(parameter.annotation, "__mro__", ()):
            if issubclass(group, Settings):
                assert {each for names in group.headings.values() for each in names} <= group.model_fields.keys()


@pytest.mark.parametrize("name", ["explain"])
def test_arguments_are_spelt_plainly(page):
    assert page.startswith("Usage: rescheduler explain [OPTIONS] POD [FILE]...\n")
    assert "<" not in page
    assert headings(page)[:4] == ["Examples", "Arguments", "Input and output", "What if"]


@pytest.mark.parametrize("name", ["explain"])
def test_it_says_which_flags_are_not_config_keys(page):
    assert "Only on the command line: -f, -n, --add, --remove-node, -o." in " ".join(page.split())
