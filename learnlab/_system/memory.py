"""The memory of the device at hand."""

import jax
import psutil

from learnlab._system import cgroups, hardware
from learnlab.errors import Refusal


def memory_bytes() -> int:
    """The device's whole memory. What is free changes, and a resumed sweep must be cut up as before."""
    if described := hardware.described():
        return described.usable_bytes
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory_bytes()


def host_memory_bytes() -> int:
    """The machine's memory, or a lower cap on the process's control group or address space (`ulimit -v`)."""
    address_space = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    sizes = psutil.virtual_memory().total, address_space, cgroups.memory_cap()
    return min(size for size in sizes if size is not None and size > 0)


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse what the device cannot hold. Compiling for an absent one goes on, to find how much is needed."""
    if not hardware.described():
        _require(needed, memory_bytes(), f"{what} {{}}, and the device has {{}}. {remedy}")


def require_host_memory(needed: float, what: str, remedy: str) -> None:
    _require(needed, host_memory_bytes(), f"{what} {{}}, and the machine has {{}}. {remedy}")


def _require(needed: float, held: int, message: str) -> None:
    if needed > held:
        is_capped = held == host_memory_bytes() < psutil.virtual_memory().total
        cap = " under this process's cap" if is_capped else ""
        raise Refusal(message.format(f"{needed / 1e9:,.1f} GB", f"{held / 1e9:,.1f} GB{cap}"))
