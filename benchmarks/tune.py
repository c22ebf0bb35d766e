"""`schedlab tune` on real logs with its defaults, from the command to the report and MLflow."""

import json
import tempfile
from pathlib import Path

from benchmarks.measuring import SCHEDLAB, run_process, show
from sim_engine.logs.catalogue import locate


def main() -> None:
    for log in ("kth-sp2", "mira-2018", "theta-2022"):
        with tempfile.TemporaryDirectory() as scratch, Path(scratch, "advice.json").open("w+") as answer:
            usage = run_process([*SCHEDLAB, "tune", locate(log).resolve(), "--json"], cwd=scratch, stdout=answer)
            answer.seek(0)
            advice = json.load(answer)
        show(f"schedlab tune {log}", usage.seconds, "s", at_most=300)
        for period, match in (("whole log", advice["calibration"][-1]), ("held out", advice["held_out_match"])):
            for name in ("mean", "p90"):
                show(
                    f"  replayed over recorded {name} wait, {period}",
                    match[f"replayed_{name}"] / match[f"recorded_{name}"],
                    "",
                )
        print(f"  today: {advice['today']['policy']}. {advice['conclusion']}", flush=True)
