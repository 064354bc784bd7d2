"""Which of the server's files a visitor may name."""

import os
from pathlib import Path

import streamlit as st

ROOT = "CONVLENS_ROOT"
LOOPBACK = {"localhost", "127.0.0.1", "::1", "[::1]"}


def is_private() -> bool:
    """Another host name means a proxy in front, even where the address is loopback."""
    return {st.get_option("server.address"), *st.get_option("server.allowedHosts")} <= LOOPBACK


def root() -> Path | None:
    """The folder that the operator named; None for anywhere, which only this machine's own user gets."""
    if os.environ.get(ROOT):
        return Path(os.environ[ROOT]).expanduser().resolve()
    if is_private():
        return None
    raise ValueError(
        f"This server is shared, so its folders are closed. Upload one, or ask the operator to set {ROOT}."
    )


def resolve(typed: str) -> Path:
    """A path as people paste it, perhaps in quotes. Under a root, a relative one starts there."""
    within = root()
    path = Path(os.path.realpath((within or Path()) / os.path.expanduser(typed.strip().strip("\"'"))))  # noqa: PTH111 (Path's raises on an unknown user)
    if within and not path.is_relative_to(within):
        raise ValueError("That path lies outside the folder that this server shares. Give one inside it.")
    return path
