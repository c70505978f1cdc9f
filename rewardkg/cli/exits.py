"""From a fault to its message and its exit code."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Iterator

import typer

from rewardkg.cli.diagnostics import as_text, printable
from rewardkg.common.findings import Interrupted, InvalidReward, RewardError, RewardKGError, StoreError

FOUND, WRONG_CALL, CRASHED = 1, 2, 3


@contextlib.contextmanager
def failing_with(for_bad_data: int) -> Iterator[None]:
    """Print any fault, and exit. A command whose 1 is a result of its own gives bad data another code."""
    try:
        yield
    except InvalidReward as fault:
        typer.echo("\n".join(map(as_text, fault.findings)), err=True)
        sys.exit(for_bad_data)
    except Interrupted as stop:
        typer.echo(str(stop), err=True)
        sys.exit(128 + stop.signal)
    except (RewardKGError, OSError) as fault:
        typer.echo(f"{typer.style('error', fg='red', bold=True)}: {printable(str(fault))}", err=True)
        sys.exit(for_bad_data if isinstance(fault, RewardError | StoreError) else WRONG_CALL)
    except Exception:  # Python's own code for this is 1, which would read as a finding
        traceback.print_exc()
        sys.exit(CRASHED)
