"""The first tutorial's commands print the rows that its page shows."""

import re

import pytest

from tests.support.tutorials import QUIET, Tutorial, in_this_process

pytestmark = pytest.mark.slow


def test_the_page_shows_what_the_commands_print(tmp_path):
    tutorial = Tutorial("first-study", tmp_path)
    easy, sjf, _, sweep = tutorial.follow(in_this_process, sweep=QUIET)
    tables = [block for language, block in re.findall(r"```(\w*)\n(.*?)```", tutorial.text, re.S) if not language]
    for table, command in zip(tables, (easy, sjf, sweep), strict=True):
        printed = [line.split() for line in command.stdout.splitlines()]
        for shown in map(str.split, table.splitlines()):
            assert shown in [row[: len(shown)] for row in printed]
    quoted = " ".join(re.findall(r"(?m)^> (.*)", tutorial.text))
    assert all(part in " ".join(sweep.stdout.split()) for part in quoted.split(" [...] "))
    assert tutorial.missing_results() == []
