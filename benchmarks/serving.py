"""The real app in a process of its own and a browser for it, for benchmarks and tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

APP = Path(__file__).parent.parent / "app.py"


def chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Address(str):
    process: subprocess.Popen[bytes]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serve(
    *flags: str,
    script: Path = APP,
    program: Sequence[str] = (),
    port: int = 0,
    cwd: Path | None = None,
    **environment: str,
) -> Iterator[Address]:
    """Yields the address as soon as the server listens, before any page has run."""
    port, program = port or free_port(), program or [sys.executable, "-m", "streamlit", "run", str(script)]
    command, address = (
        [*program, f"--server.port={port}", "--server.headless=true", *flags],
        Address(f"http://127.0.0.1:{port}"),
    )
    address.process = subprocess.Popen(command, cwd=cwd, env=os.environ | environment, stdout=subprocess.DEVNULL)
    try:
        for _ in range(1200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if address.process.poll() is not None:
                raise RuntimeError("The app stopped while starting.")
            time.sleep(0.1)
        yield address
    finally:
        address.process.kill()
        address.process.wait()
