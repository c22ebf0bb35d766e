"""The `schedlab` command."""

import atexit
import gc
import io
import os
import sys
import traceback
from functools import partial
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from orchestrator.cli import (
    check,
    detect,
    init,
    listing,
    models,
    network,
    replays,
    reproduce,
    site,
    submit,
    sweep,
    trace,
    tune,
    whatif,
    when,
    why,
)
from orchestrator.cli import finished_studies as finished
from orchestrator.cli.command import add_commands
from orchestrator.cli.overwrite_guard import guarding_outputs
from orchestrator.errors import BAD_INPUT, RunError
from orchestrator.interrupts import watchdog
from sim_engine.base.errors import InputError, SchedlabError, describe_failure
from sim_engine.base.privacy import forget_reads


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        forget_reads()
        try:
            with watchdog(), guarding_outputs():
                return super().invoke(ctx)
        except EOFError as error:  # Typer would mistake this for the end of a prompt, and print only "Aborted!"
            place = describe_failure(error, traceback.extract_tb(error.__traceback__)[-1].filename)
            raise InputError(f"an input ends too early. Use a complete copy. The error arose in {place}") from error


_HELP = """Simulate how an HPC cluster schedules its jobs, and search for better policies.

To begin, run `schedlab simulate generated`. Then `schedlab init` copies example studies for `schedlab sweep`.
`schedlab COMMAND --help` explains a command."""

_group = partial(typer.Typer, no_args_is_help=True, rich_markup_mode=None)
app = _group(cls=_Commands, help=_HELP, add_completion=False, pretty_exceptions_enable=False)
add_commands(app, listing.list_everything, name="list")
add_commands(app, replays.simulate, why.why, keys="sweeps.oneoff.replay:Options")
add_commands(
    app, check.check, init.init, sweep.sweep, sweep.train, tune.tune, whatif.whatif, submit.submit, reproduce.reproduce
)
add_commands(app, when.when, keys="sweeps.when.forecaster:ForecastOptions")
add_commands(app, finished.report, finished.compare, finished.rerun, finished.track, finished.ui)
add_commands(app, replays.workflow, keys="sim_engine.workflows.options:Submission")
add_commands(app, network.network, keys="sim_engine.interconnect.settings:NetworkSettings")
add_commands(app, models.petri, keys="sim_engine.models.petri.settings:NetSettings")
add_commands(app, models.speedup, keys="sim_engine.models.speedup:Scaling")

app.add_typer(sites := _group(help="Collect, show or check the folder that describes a Slurm site."), name="site")
site.add_site_commands(sites)

app.add_typer(logs := _group(help="Inspect, convert, download, forecast or imitate a log."), name="trace")
add_commands(logs, trace.inspect, trace.convert, trace.get, trace.generate, trace.learn)
add_commands(logs, trace.forecast, keys="sweeps.oneoff.replay:Options")

app.add_typer(detectors := _group(help="Detect faulty nodes and silently corrupted values."), name="detect")
add_commands(detectors, detect.faults, keys="sim_engine.models.detection.faults:FaultSettings")
add_commands(detectors, detect.generate, keys="sim_engine.models.detection.synthetic:SensorSettings")
add_commands(detectors, detect.corruption, keys="sim_engine.models.detection.corruption:CorruptionSettings")
add_commands(detectors, detect.bit_flips, keys="sim_engine.models.detection.bit_flips:FlipSettings")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"schedlab {metadata.version('schedlab')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin on the workers' cores
    gc.set_threshold(50_000)  # by default, the collector would scan the imported modules hundreds of times
    atexit.register(gc.freeze)  # spares a last scan when the interpreter exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # escape what the locale cannot encode, instead of failing
    try:
        app(prog_name="schedlab")
    except SchedlabError as error:
        _fail(error, str(error), error.status if isinstance(error, RunError) else BAD_INPUT)
    except OSError as error:  # even a check that a path exists fails if the path is forbidden or too long
        if error.filename is None:
            raise
        _fail(error, f"{error.filename} cannot be used: {error.strerror}.", BAD_INPUT)


def _fail(error: Exception, message: str, status: int) -> NoReturn:
    if os.environ.get("SCHEDLAB_DEBUG"):
        raise error
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
