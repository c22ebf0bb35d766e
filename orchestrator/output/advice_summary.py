"""The results of `schedlab tune` on the terminal."""

from orchestrator.output.terminal import print_table
from sweeps.tuning import report
from sweeps.tuning.advice import Advice
from sweeps.tuning.diff_file import DiffFile


def print_advice(advice: Advice, diff: DiffFile | None) -> None:
    if advice.options:
        title = f"The best settings against today's, on the held-out period ({advice.level:.1%} confidence intervals)"
        print_table(report.option_table(advice), title)
        if advice.has_holds:
            print(f"\n{report.ON_HOLDS}")
    if option := advice.featured:
        print_table(report.group_table(option), f"Who gains and who loses with {option.label}")
        print("", *report.tallies(option), sep="\n")
    if option := advice.recommended:
        if diff:
            print(f"\nFor {option.label}, change slurm.conf as this diff does:\n\n{diff.shown}")
            print(f"To apply it: {diff.command}")
        else:
            if advice.record.site_settings and advice.record.no_diff:
                print(f"\nThere is no diff, since {advice.record.no_diff}.")
            text, changes = report.changes_of(advice, option)
            print(f"\n{text}\n", *changes, sep="\n    ")
        for caution in report.cautions(option):
            print(caution)
    print(f"\n{advice.conclusion}")
