"""The memory of the device at hand."""

import jax
import psutil

from learnlab.errors import Refusal


def memory_bytes() -> int:
    """The device's whole memory. What is free changes, and a resumed sweep must be cut up as before."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


def require_memory(needed: float, what: str, remedy: str) -> None:
    _require(needed, memory_bytes(), f"{what} {{}}, and the device has {{}}. {remedy}")


def require_host_memory(needed: float, what: str, remedy: str) -> None:
    _require(needed, psutil.virtual_memory().total, f"{what} {{}}, and the machine has {{}}. {remedy}")


def _require(needed: float, held: int, message: str) -> None:
    if needed > held:
        raise Refusal(message.format(f"{needed / 1e9:,.1f} GB", f"{held / 1e9:,.1f} GB"))
