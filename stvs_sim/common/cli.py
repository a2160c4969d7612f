"""What every command shares: argument parsing, logs on standard error, and exit codes."""

import atexit
import gc
import logging
import sys
from collections.abc import Callable

import typer

from stvs_sim.common.errors import StvsError

USER_MISTAKE = 2


def run(command: Callable[..., None]) -> None:
    """Run `command` as this process's program. A user's mistake exits 2 with no traceback."""
    for package in ("stvs_sim", "stvs_learn"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out takes a fifth of a second
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(command)
    try:
        app()
    except (StvsError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(USER_MISTAKE)
    except MemoryError as error:
        remedy = "Free some, use fewer --jobs, or work on fewer or shorter runs or fewer buses."
        print(f"error: out of memory{f' ({error})' if str(error) else ''}. {remedy}", file=sys.stderr)
        sys.exit(USER_MISTAKE)
