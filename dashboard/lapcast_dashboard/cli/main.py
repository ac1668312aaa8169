"""The entry point of `lapcast`. Slow imports are deferred until a command runs."""

import gc
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

from lapcast import __version__
from lapcast.common.errors import LapcastError
from lapcast_dashboard.cli.arguments import build_parser
from lapcast_dashboard.cli.logs import log_to_terminal
from lapcast_dashboard.cli.overwrite import check_output_path

logger = logging.getLogger(__name__)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable garbage collection during a block of imports, then freeze the surviving objects.

    Imports create almost no garbage, and collection slows both them and interpreter exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's arguments, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a code page such as cp1252 lacks some characters
    args = build_parser().parse_args(argv)
    module_name, function_name = args.run.split(".")
    if argv is None and module_name != "study":
        # XGBoost and Streamlit import these if available, which takes longer than a forecast.
        for unused_module in ("sklearn", "plotly.graph_objects"):
            sys.modules[unused_module] = None  # type: ignore[assignment]
        # The matrices are small, so further BLAS threads would only spin on the other cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with suspend_garbage_collection():
            module = import_module(f"lapcast_dashboard.cli.{module_name}")
            check_output_path(args)
        with log_to_terminal(args.verbose):
            _run_command(getattr(module, function_name), args)
        sys.stdout.flush()
    except LapcastError as error:
        print(f"lapcast: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nlapcast: stopped.", file=sys.stderr)
        return 130
    except PermissionError as error:
        print(f"lapcast: Cannot open {error.filename}: check who may open it.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        return 0
    except OSError as error:  # for example, a full disk
        path_suffix = f" ({error.filename})" if error.filename else ""
        print(f"lapcast: {error.strerror or error}{path_suffix}.", file=sys.stderr)
        with suppress(OSError):
            sys.stdout.close()  # otherwise the flush at interpreter exit fails again
        return 1
    return 0


def _run_command(command: Callable[[Namespace], None], args: Namespace) -> None:
    logger.debug("Lapcast %s on Python %s runs %s.", __version__, sys.version.split()[0], args.run)
    try:
        command(args)
    except (LapcastError, OSError):
        logger.debug("The command failed.", exc_info=True)
        raise
