"""Builds a source tree, and installs it into a copy of Debian's server."""

import os
import subprocess
from pathlib import Path

from cluster import TOP


def run(*command: str | Path, cwd: Path = TOP) -> str:
    """Runs a build step, unoptimized for speed, with the system's programs."""
    environment = os.environ | {"PATH": "/usr/bin:/bin", "COPT": "-O0", "MAKEFLAGS": "-j2"}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, umask=0o022
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def make(target: str, source: Path, server: Path) -> None:
    run("make", target, f"PG_CONFIG={server}/bin/pg_config", cwd=source)
