"""What every command shares: results on stdout, progress on stderr, and the exit codes."""

import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from tools.errors import PathfinderError

# With markup and emoji codes off, users' text stays text.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def new_app(module: str, summary: str | None = None) -> App:
    return App(
        name=f"python -m {module}",
        help=summary,
        version=lambda: version("pathfinder-gmat"),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )


def run_app(app: App) -> NoReturn:
    """Run the command line; a command returns its exit code, or None for 0."""
    try:
        code = app(sys.argv[1:], exit_on_error=False, print_error=False)
    except CycloptsError as error:
        _fail(f"{error} See --help.", 2)
    except PathfinderError as error:
        _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        stderr.print("Stopped. What was finished is kept.")
        code = 130
    except BrokenPipeError:
        code = 1
    except OSError as error:
        _fail(f"{error}; check the path, its permissions and the free space.", 1)
    sys.exit(code)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (stderr.is_terminal or stderr.is_jupyter),
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be searched and piped."""
    lines = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        stdout.print("  ".join(map(set_cell_size, line, widths)).rstrip())


def _fail(message: str, code: int) -> NoReturn:
    stderr.print(f"Error: {message}")
    sys.exit(code)
