"""What `--help` tells a newcomer."""

import re
import shlex

import pytest
import typer

from orchestrator.cli.main import app
from orchestrator.reference.pages import OTHER_KEYS


def leaves(group, path=()):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, (*path, word))
        else:
            yield " ".join((*path, word)), command


COMMANDS = dict(leaves(typer.main.get_command(app)))
WITH_SET = [name for name, command in COMMANDS.items() if any("--set" in item.opts for item in command.params)]


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("group", ["", "trace", "detect"])
def test_no_summary_is_cut_short(schedlab, group):
    commands = schedlab(*group.split(), "--help").out.partition("Commands:")[2].strip().splitlines()
    assert commands
    assert [line for line in commands if line.endswith("...")] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_an_example_that_it_accepts_on_one_line(schedlab, name):
    (arguments,) = re.findall(rf"Example: `schedlab {name}(.*)`", schedlab(*name.split(), "--help").out)
    COMMANDS[name].make_context(name, shlex.split(arguments))  # raises on an unknown option or a missing argument


@pytest.mark.parametrize("name", WITH_SET)
def test_a_command_with_set_lists_its_keys_or_says_where_they_are(schedlab, name):
    text = " ".join(schedlab(*name.split(), "--help").out.split())
    assert re.search("Keys for --set|reference/keys.md|--set works as for", text)
    assert "](" not in text


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() & OTHER_KEYS.keys()))
def test_help_lists_the_same_keys_as_the_reference(schedlab, name):
    listed = schedlab(*name.split(), "--help").out.partition("Keys for --set")[2]
    assert re.findall(r"(?m)^  (\w+) ", listed) == list(OTHER_KEYS[name][1].model_fields)


def test_a_key_comes_with_its_meaning_values_and_default(schedlab):
    text = " ".join(schedlab("speedup", "--help").out.split())
    assert re.search(r" max_nodes [A-Z][^[]+\. \[integer ≥ 1, ≤ 1000000000; default: 1000000\]", text)
