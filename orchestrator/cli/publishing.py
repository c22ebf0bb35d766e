"""What follows a finished study: its report, its view in MLflow, and its results on the terminal."""

import shlex
from typing import TYPE_CHECKING

from orchestrator.errors import RunError
from sim_engine.base.errors import InputError

if TYPE_CHECKING:
    from sweeps.stored.folder import StudyFolder


def report_and_track(folder: "StudyFolder", user_names: bool = False) -> list[str]:
    """Write the report and update MLflow. Return where each is; a failure only warns."""
    from orchestrator.cli.output import warn
    from orchestrator.places import MLFLOW, RUNS
    from sweeps.finished.report import write_report
    from sweeps.study.logins import LOGIN_ADVICE, login_at

    quoted = shlex.quote(str(folder.path))
    links = []
    try:
        links.append(f"Report: {write_report(folder, user_names)}")
    except (OSError, InputError) as error:
        warn([f"the report was not written ({error}). Try again with: schedlab report {quoted}"])
    if (tracking := folder.study.tracking).enabled:
        from orchestrator.tracking.track import track

        try:
            if where := track(folder, tracking.uri, restore=False, may_name=user_names or not links):
                browse = "schedlab ui" if where == str(RUNS / MLFLOW) else f"schedlab ui {quoted}"
                links.append(f"MLflow: {tracking.uri or browse}")
            else:
                links.append(f"MLflow: the study's run has been deleted. To bring it back: schedlab track {quoted}")
        except (RunError, InputError) as error:
            needs_login = tracking.uri and any(login_at(tracking.uri)) and LOGIN_ADVICE not in str(error)
            advice = f"\n{LOGIN_ADVICE}" if needs_login else ""
            warn([f"{error}{advice}\nThe results are safe. Try again with: schedlab track {quoted}"])

    return links


def publish(folder: "StudyFolder") -> bool:
    """Write the report, update MLflow and print the front. A failure of the first two only warns, and gives False."""
    from orchestrator.cli.summary import print_results
    from sweeps.kinds.registry import reporter_for

    reporter, links = reporter_for(folder), report_and_track(folder)
    print_results(reporter)
    print(*links, sep="\n")
    if not reporter.results.counts["complete"]:
        raise RunError(f"every trial failed. The first: {folder.trials['error'][0].as_py()}")
    return len(links) == 1 + folder.study.tracking.enabled
