"""The last steps of a study: writing its report, updating MLflow, and printing the closing summary."""

import shlex

from orchestrator.errors import RunError
from orchestrator.output.study_summary import print_results
from orchestrator.output.terminal import warn
from orchestrator.places import MLFLOW, RUNS
from sim_engine.base.errors import InputError
from sweeps.finished.report import write_report
from sweeps.kinds.registry import reporter_for
from sweeps.stored.folder import StudyFolder
from sweeps.study.logins import LOGIN_ADVICE, login_at


def report_and_track(folder: StudyFolder, user_names: bool = False) -> list[str]:
    """Write the report and update MLflow. Return a line for each step that worked; a step that fails only warns."""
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


def present_study(folder: StudyFolder) -> bool:
    """Write the report, update MLflow and print the summary. Return whether the first two steps both worked."""
    reporter, links = reporter_for(folder), report_and_track(folder)
    print_results(reporter)
    print(*links, sep="\n")
    if not reporter.results.counts["complete"]:
        raise RunError(f"every trial failed. The first error was: {folder.trials['error'][0].as_py()}")
    return len(links) == 1 + folder.study.tracking.enabled
