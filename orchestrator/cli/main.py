"""The `schedlab` command."""

import atexit
import gc
import io
import os
import sys
import traceback
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from orchestrator.cli import (
    detect,
    init,
    listing,
    network,
    petri,
    reproduce,
    results,
    simulate,
    speedup,
    submit,
    sweep,
    trace_analysis,
    trace_files,
    trace_forecast,
    train,
    tune,
    workflow,
)
from orchestrator.cli.targets import guarding_targets
from orchestrator.errors import BAD_INPUT, RunError
from orchestrator.interrupts import watchdog
from sim_engine.base.errors import InputError, SchedlabError, describe_failure
from sim_engine.base.inputs import forget_reads


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        forget_reads()
        try:
            with watchdog(), guarding_targets():
                return super().invoke(ctx)
        except EOFError as error:  # Typer takes it for the end of a prompt's input, and says only "Aborted!"
            place = describe_failure(error, traceback.extract_tb(error.__traceback__)[-1].filename)
            raise InputError(f"a file or stream is cut short. Restore it. It was being read in {place}") from error


app = typer.Typer(
    cls=_Commands,
    help="An experiment platform for HPC scheduling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init.init,
    simulate.simulate,
    sweep.sweep,
    train.train,
    tune.tune,
    workflow.workflow,
    network.network,
    petri.petri,
    speedup.speedup,
    submit.submit,
    reproduce.reproduce,
    results.report,
    results.compare,
    results.rerun,
    results.track,
    results.ui,
):
    app.command()(command)
app.command("list")(listing.list_everything)
trace = typer.Typer(
    help="Inspect, convert, fetch, forecast and imitate logs.", no_args_is_help=True, rich_markup_mode=None
)
trace.command()(trace_analysis.inspect)
trace.command()(trace_analysis.generate)
trace.command()(trace_forecast.forecast)
trace.command()(workflow.learn)
trace.command()(trace_files.convert)
trace.command()(trace_files.get)
app.add_typer(trace, name="trace")
app.add_typer(detect.app, name="detect")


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
    gc.set_threshold(50_000)  # importing makes objects that last, and the default scans them hundreds of times
    atexit.register(gc.freeze)  # and so would the interpreter as it ends
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell is no reason to fail
    try:
        app(prog_name="schedlab")
    except SchedlabError as error:
        _fail(error, str(error), error.status if isinstance(error, RunError) else BAD_INPUT)
    except OSError as error:  # even asking whether a path exists fails if it is forbidden, or too long
        if error.filename is None:
            raise
        _fail(error, f"{error.filename} cannot be used: {error.strerror}.", BAD_INPUT)


def _fail(error: Exception, message: str, status: int) -> NoReturn:
    if os.environ.get("SCHEDLAB_DEBUG"):
        raise error
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
