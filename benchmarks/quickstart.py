"""The quickstart study on KTH, from the command to the printed front, with Ray, the report and MLflow."""

import tempfile

from benchmarks.measuring import QUICKSTART, SCHEDLAB, run_process, show


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        command = [*SCHEDLAB, "sweep", QUICKSTART, "--trace=kth-sp2", "--workers=2", "--out", scratch]
        show("the quickstart on kth-sp2 with two workers", run_process(command).seconds, "s", at_most=60)
