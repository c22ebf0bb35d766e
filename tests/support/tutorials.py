"""Doing what a tutorial says."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

from typer.testing import CliRunner

from orchestrator.cli.main import app

TUTORIALS = Path(__file__).parents[2] / "docs" / "start"
QUIET = ["--workers=0", "--set=tracking.enabled=false"]


def in_this_process(*arguments, cwd):
    """Run `schedlab` without the seconds that a new process takes to load."""
    with chdir(cwd):
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


class Tutorial:
    """A page's python and yaml blocks are files, which their first lines name, and its sh blocks are commands."""

    def __init__(self, name, folder):
        self.text, self.folder = (TUTORIALS / f"{name}.md").read_text(), folder

    def follow(self, schedlab, *headings, **options):
        """Follow some sections, or all, and return each command's run. `options` are added, by subcommand."""
        sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", self.text, re.S | re.M))
        text, done = "".join(sections[heading] for heading in headings or sections), []
        for language, block in re.findall(r"```(\w*)\n(.*?)```", text, re.S):
            if language in ("python", "yaml"):
                (self.folder / re.match(r"# (\S+)\n", block)[1]).write_text(block)
            for line in block.splitlines() if language == "sh" else ():
                program, verb, *words = shlex.split(line)
                assert program == "schedlab"
                done.append(schedlab(verb, *words, *options.get(verb, ()), cwd=self.folder))
        return done

    def missing_results(self):
        """The files of studies' folders that the page names, and that are not there."""
        named = re.findall(r"`(runs/[^`]+)`", self.text)
        named += [named[0] + name for name in re.findall(r"`((?:figures|tables)/[^`]+)`", self.text)]
        return [name for name in named if not (self.folder / name).exists()]
