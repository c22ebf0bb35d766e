"""The results of `schedlab tune` on the terminal."""

from orchestrator.output.terminal import print_table
from sweeps.tuning import report
from sweeps.tuning.advice import Advice
from sweeps.tuning.diff_file import DiffFile
from sweeps.tuning.record import TuningRecord

_GROUPS_SHOWN = 20


def print_match(record: TuningRecord) -> None:
    if record.steps:
        print_table(report.match_table(record), "How well a replay of today's settings matches the recorded waits")
    if record.groups:
        print_table(report.group_match_table(record, _GROUPS_SHOWN), "The same comparison for each group of jobs")
        if len(record.groups) > _GROUPS_SHOWN:
            print(f"Use --json to see all {len(record.groups):,} groups.")
    print("", *report.findings(record), report.match_verdict(record), sep="\n", flush=True)


def print_advice(advice: Advice, diff: DiffFile | None) -> None:
    if advice.options:
        title = f"The best settings against today's, on the held-out period ({advice.level:.1%} confidence intervals)"
        print_table(report.option_table(advice), title)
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
