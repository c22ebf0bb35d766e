"""The results of `schedlab tune` on the terminal."""

from orchestrator.output.fitting import print_in_parts, print_paragraph
from orchestrator.output.terminal import print_table
from sweeps.tuning import report
from sweeps.tuning.advice import Advice
from sweeps.tuning.diff_file import DiffFile
from sweeps.tuning.record import TuningRecord
from sweeps.tuning.steps import CONF, cautions, steps_of

_OF_COPY = (
    "The diff in {} is for the site folder's copy of slurm.conf, which lacks the comments and paths of the real file. "
    "For one that applies to the real file, run the same command with --slurm-conf and that file's path."
)


def print_binding_limits(record: TuningRecord) -> None:
    if record.limits:
        print_in_parts(report.binding_table(record.limits), report.binding_text(record))
    elif record.limits is not None:
        print()
        print_paragraph(report.binding_text(record))


def print_advice(advice: Advice, diff: DiffFile | None) -> None:
    if advice.options:
        intervals = f"{advice.level:.1%} confidence intervals, from {advice.basis}"
        title = f"The best settings against today's, on the held-out period ({intervals})"
        print_in_parts(report.option_table(advice), title)
        if advice.has_holds:
            print(f"\n{report.ON_HOLDS}")
    if table := report.setting_table(advice):
        print_table(table, "What these settings are", wrap=True)
    if option := advice.featured:
        print_in_parts(report.group_table(option), f"Who gains and who loses with {option.label}")
        print("", *report.tallies(option), sep="\n")
    if option := advice.recommended:
        for step in steps_of(advice, option):
            if step.name == CONF and diff and not diff.is_of_copy:
                print(f"\nFor {option.label}, change slurm.conf as this diff does:\n\n{diff.shown}")
                print(f"To apply it: {diff.command}")
                continue
            if step.name == CONF and advice.record.site_settings and advice.record.no_diff:
                print(f"\nThere is no diff, since {advice.record.no_diff}.")
            print(f"\n{step.text}\n", *step.lines, sep="\n    ")
            if step.name == CONF and diff:
                print(f"\n{_OF_COPY.format(diff.path)}")
        if texts := cautions(advice, option):
            print("", *texts, sep="\n")
    print(f"\n{advice.conclusion}")
