"""The tutorial's first step needs a Slurm, and is followed in test_site_dump.py."""

import re
import shutil

import pytest

from tests.support.system import LONG
from tests.support.tutorials import QUIET, Tutorial, in_this_process

STEPS = "Check the replay", "Find out why jobs wait", "Try what costs nothing", "Search for the best purchase", "Next"


def follow(folder, *changes, of_purchase=()):
    in_this_process("init", cwd=folder)
    shutil.copytree(folder / "conf/example-site", folder / "mysite")
    tutorial = Tutorial("decide-a-purchase", folder)
    runs = []
    for step in STEPS:
        own = [*changes, *(of_purchase if "purchase" in step else ())]
        runs += tutorial.follow(in_this_process, step, whatif=[*QUIET, *(f"--set={change}" for change in own)])
    assert tutorial.missing_results() == []
    return tutorial, [" ".join(run.stdout.split()) for run in runs]


def quotations(tutorial):
    blocks = re.findall(r"(?m)(?:^> .*\n)+", tutorial.text)
    parts = (part for block in blocks for part in " ".join(block.replace("> ", "").split()).split("[...]"))
    return [part.strip(" .") for part in parts]


@pytest.mark.slow
def test_the_tutorial_runs_on_the_example_site(tmp_path):
    tutorial, printed = follow(tmp_path, "end=7d", "copies=2", of_purchase=["purchase.replays=40"])
    check, why, free, buy, when = printed
    assert "The model can be trusted" in check
    assert quotations(tutorial)[0] in why
    assert "higher-gpu-cap" in free
    assert re.search(r"the best purchase (found )?for up to 300,000 is .*\d a100 node", buy)
    assert re.match(r"\d+ jobs wait on mysite", when)
    shipped = in_this_process("whatif", "conf/scenarios.yaml", *QUIET, "--set=end=7d", "--set=copies=1", cwd=tmp_path)
    assert "two-more-a100-nodes" in shipped.stdout


@pytest.mark.slow
@pytest.mark.skipif(not LONG, reason="takes over a minute: set SCHEDLAB_TEST_LONG")
def test_the_tutorial_quotes_what_the_commands_print(tmp_path):
    tutorial, printed = follow(tmp_path)
    assert [text for text in quotations(tutorial) if text not in " ".join(printed)] == []
