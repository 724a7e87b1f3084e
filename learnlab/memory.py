"""The memory of the device at hand."""

import jax
import psutil

from learnlab.errors import Refusal


def memory_bytes() -> int:
    """The device's whole memory. What is free changes, and a resumed sweep must be cut up as before."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory_bytes()


def host_memory_bytes() -> int:
    """The machine's memory, or the process's cap on its address space (`ulimit -v`) if that is less."""
    total = psutil.virtual_memory().total
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return total if cap < 0 else min(total, cap)


def require_memory(needed: float, what: str, remedy: str) -> None:
    _require(needed, memory_bytes(), f"{what} {{}}, and the device has {{}}. {remedy}")


def require_host_memory(needed: float, what: str, remedy: str) -> None:
    _require(needed, host_memory_bytes(), f"{what} {{}}, and the machine has {{}}. {remedy}")


def _require(needed: float, held: int, message: str) -> None:
    if needed > held:
        raise Refusal(message.format(f"{needed / 1e9:,.1f} GB", f"{held / 1e9:,.1f} GB"))
