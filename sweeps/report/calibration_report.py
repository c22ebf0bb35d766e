"""A calibration's fits, from the mixes that its folder stores, and the sections of its report."""

import functools
import shlex
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.ticker import LogFormatter

from sim_engine.effects.interference.coefficients import FITTED, Coefficients, nearest_fitted
from sim_engine.effects.interference.settings import Interference
from sim_engine.models.calibration.fitting import Agreement, Sample, agreement
from sim_engine.models.calibration.settings import Calibration
from sim_engine.native import Floats
from sweeps.finished.report import inputs_section
from sweeps.kinds.calibration import read_calibration
from sweeps.report.entries import Entry, Results
from sweeps.report.page import Section
from sweeps.report.statistics import LEVEL, over_groups
from sweeps.report.style import BLUE, GREY, ORANGE, add_legend, panels
from sweeps.report.table import Cell, Table, format_number, number_cell
from sweeps.stored import folder as layout
from sweeps.study.plan import Period

_FEW_JOBS = 30
_SLOWED = 1.2
_MOST_PANELS = 12


class Fit(NamedTuple):
    label: str
    keys: Calibration
    coefficients: Coefficients
    samples: dict[Period, Sample]  # the last is the one to report on

    @property
    def last(self) -> Sample:
        return [*self.samples.values()][-1]

    def predictions(self, sample: Sample) -> dict[str, Floats]:
        return {
            "no slowdown": np.ones(len(sample.observed)),
            "unfitted": sample.predicted(Coefficients()),
            "default": sample.predicted(FITTED[nearest_fitted(self.keys.routing)]),
            "fitted": sample.predicted(self.coefficients),
        }

    @property
    def settings(self) -> str:
        """For `--set`. A fit to timings holds for their network only."""
        names = ["routing", *["topology", "local_bandwidth", "global_bandwidth", "overhead"] * bool(self.keys.timings)]
        keys = {
            key: value for key in names if (value := getattr(self.keys, key)) != Interference.model_fields[key].default
        }
        return " ".join(
            f"--set {shlex.quote(f'interference.{key}={value}')}"
            for key, value in (keys | self.coefficients._asdict()).items()
        )


@functools.lru_cache(maxsize=1)
def fits_in(folder: layout.StudyFolder) -> list[Fit]:
    """One for each trial that has all its mixes."""
    mixes: dict[int, dict[Period, list[pa.Table]]] = {}
    entries = {row["trial"]: Entry(row) for row in folder.trials.to_pylist() if not row["error"]}
    for row in folder.read(layout.SIMULATIONS).to_pylist():
        if row["trial"] in entries:
            table = folder.read(layout.table_file(layout.JOBS, row["task_id"]))
            mixes.setdefault(row["trial"], {"train": []}).setdefault(row["period"], []).append(table)
    fits = []
    for trial, periods in mixes.items():
        keys, params = read_calibration(entries[trial].settings), entries[trial].params
        words = [
            value if isinstance(value, str) else f"{key.partition('.')[2]} {value:g}" for key, value in params.items()
        ]
        samples = {period: Sample(keys, tables) for period, tables in periods.items()}
        fits.append(Fit(", ".join(words) or keys.routing, keys, samples["train"].fit(), samples))
    return fits


def caveats(results: Results) -> list[str]:
    notes = []
    for fit in fits_in(results.folder):
        sample = fit.samples["train"]
        if len(sample.observed) < _FEW_JOBS:
            notes.append(f"{fit.label}: the fit saw only {len(sample.observed)} of the jobs, so it is rough.")
        if np.ptp(sample.predicted(Coefficients(1, 1, 1))) == 0:
            notes.append(f"{fit.label}: the model slows all jobs alike, as if they shared no link, so the fit is void.")
    return notes


def _cells(scores: Agreement) -> list[Cell]:
    errors = [Cell(100 * error, f"{error:.1%}") for error in scores[:2]]
    return [*errors, number_cell(scores.rank_correlation)]


def _intervals(fit: Fit) -> str:
    """The jobs of a mix are not independent, so whole mixes are resampled."""
    predicted, observed = fit.last.predicted(fit.coefficients), fit.last.observed
    mix_of = np.unique(fit.last.jobs["mix"].to_pylist(), return_inverse=True)[1]
    error, _, rank = over_groups(lambda rows: agreement(predicted[rows], observed[rows]), mix_of)
    if np.isnan(error.low):
        return ""
    return (
        f"{fit.label}: the fitted model's median error is {error.low:.1%} to {error.high:.1%}, and its rank "
        f"correlation {format_number(rank.low)} to {format_number(rank.high)} ({LEVEL:.0%}, resampling mixes)."
    )


def _scores(predicted: Floats, observed: Floats) -> list[Cell]:
    is_slowed = observed >= _SLOWED
    slowed = _cells(agreement(predicted[is_slowed], observed[is_slowed]))[0] if is_slowed.any() else number_cell(np.nan)
    return [
        number_cell(len(observed)),
        *_cells(agreement(predicted, observed)),
        number_cell(int(is_slowed.sum())),
        slowed,
    ]


def _agreement_section(results: Results, period: Period) -> Section:
    fits, is_last = fits_in(results.folder), period == results.period
    rows: list[list[str | Cell]] = [
        [fit.label, name, *_scores(predicted, fit.samples[period].observed)]
        for fit in fits
        for name, predicted in fit.predictions(fit.samples[period]).items()
    ]
    text = [
        "An error is abs(predicted / measured - 1) of a job's slowdown against running alone on the same nodes. "
        f"The slowed jobs are those measured at {_SLOWED} or more."
    ]
    text += filter(None, map(_intervals, fits)) if is_last else ()
    header = [
        "case",
        "prediction",
        "jobs",
        "median error %",
        "p90 error %",
        "rank correlation",
        "slowed",
        "their median error %",
    ]
    return Section(
        f"agreement-{period}", f"Slowdowns in the {results.kind.phrase(period)}", text, table=Table(header, rows)
    )


def findings(results: Results) -> list[Section]:
    if not (fits := fits_in(results.folder)):
        return []
    table = Table(["case", *Coefficients._fields], [[fit.label, *map(number_cell, fit.coefficients)] for fit in fits])
    text = [f"{fit.label}: {fit.settings}" for fit in fits]
    return [
        _agreement_section(results, results.period),
        Section("coefficients", "Fitted coefficients", text, table=table),
    ]


def _scatter(results: Results, fits: list[Fit]) -> Section:
    figure, grid = panels(min(len(fits), _MOST_PANELS), height=3.6)
    for axes, fit in zip(grid, fits, strict=False):
        observed, predictions = fit.last.observed, fit.predictions(fit.last)
        axes.plot([1, observed.max()], [1, observed.max()], color=GREY, ls="--", lw=1)
        for name, colour, marker in (("unfitted", ORANGE, "x"), ("fitted", BLUE, "o")):
            axes.plot(observed, predictions[name], marker, color=colour, markersize=3.5, alpha=0.8, label=name)
        axes.set(title=fit.label, xlabel="measured slowdown", ylabel="predicted slowdown", xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(LogFormatter(labelOnlyBase=False, minor_thresholds=(2, 0.5)))
    add_legend(figure)
    rows: list[list[str | Cell]] = [
        [
            fit.label,
            job["mix"],
            job["job"],
            job["pattern"],
            *map(
                number_cell,
                (len(job["nodes"]), job["flits"], job["fraction"], job["taper"], job["slowdown"], predicted),
            ),
        ]
        for fit in fits
        for job, predicted in zip(fit.last.jobs.to_pylist(), fit.last.predicted(fit.coefficients).tolist(), strict=True)
    ]
    header = ["case", "mix", "job", "pattern", "nodes", "flits", "fraction", "taper", "measured", "fitted"]
    text = [f"A point is a job of the {results.kind.phrase(results.period)}."]
    return Section("jobs", "Job by job", text, figure, Table(header, rows), True)


def _alone(results: Results, fits: list[Fit]) -> Section:
    text = (
        f"The model's time for a round in an empty network, against the flit level's, in the "
        f"{results.kind.phrase(results.period)}. No coefficient changes it. In a replay it decides what a placement "
        "gains or loses against the reference."
    )
    rows: list[list[str | Cell]] = [
        [fit.label, *_cells(agreement(fit.last.alone, fit.last.jobs["round_alone"].to_numpy()))] for fit in fits
    ]
    return Section(
        "alone", "Jobs alone", [text], table=Table(["case", "median error %", "p90 error %", "rank correlation"], rows)
    )


def calibration_sections(results: Results) -> list[Section]:
    sections = findings(results)
    if fits := fits_in(results.folder):
        sections.append(_scatter(results, fits))
        sections += [] if fits[0].keys.timings else [_alone(results, fits)]
        sections += [_agreement_section(results, "train")] if results.folder.has_held_out else []
    return [*sections, inputs_section(results)]
