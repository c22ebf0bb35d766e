"""The report of a study on the Petri net."""

from sweeps.report.workload_reporter import WorkloadReporter


class PetriReporter(WorkloadReporter):
    @property
    def subject(self) -> str:
        return f"{super().subject} in the Petri net"
