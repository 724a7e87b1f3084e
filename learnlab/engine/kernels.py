"""What XLA made of a program for a GPU, read from its optimized HLO: its kernels, and the bytes they move."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?(%\S+) = (.*?) ([\w-]+)\((.*?)\)(?:, |$)")
_COMPUTATION = re.compile(r"^(ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_WORKSPACE = re.compile(r"\b[su]8\[\d+\]")
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")


class Kernel(NamedTuple):
    kind: str
    bytes: int  # of its operands and results, each counted whole
    calls: int  # in one run of the program


class Summary(NamedTuple):
    traffic: int  # the bytes that the kernels read and write
    kernels: dict[str, int]  # calls by kind. A matrix multiplication's kind has its precision.
    collectives: dict[str, int]
    host_waits: int  # branches, and loops of unknown length. A GPU sends their conditions to the host.


def summarize(hlo: str) -> Summary:
    """A loop's body counts for each turn, or once if their number is unknown. Each branch counts."""
    found = _COMPUTATION.findall(hlo)
    bodies = {name: body for _, name, body in found}
    calls, traffic = Counter[str](), 0
    for kernel in _kernels(next(name for is_entry, name, _ in found if is_entry), bodies, 1):
        calls[kernel.kind] += kernel.calls
        traffic += kernel.calls * kernel.bytes
    collectives = {kind: calls.pop(kind) for kind in _COLLECTIVES if kind in calls}
    host_waits = calls.pop("host wait", 0)
    return Summary(traffic, dict(sorted(calls.items())), collectives, host_waits)


def _kernels(computation: str, bodies: dict[str, str], calls: int) -> Iterator[Kernel]:
    types: dict[str, str] = {}
    for line in bodies[computation].splitlines():
        if not (found := _INSTRUCTION.match(line)):
            continue
        name, result, opcode, arguments = found.groups()
        types[name], opcode = result, opcode.removesuffix("-start")
        operands = [types.get(operand, "") for operand in re.findall(r"%[\w.-]+", arguments)]
        if opcode in ("while", "conditional", "call", "async"):
            turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            if opcode == "conditional" or (opcode == "while" and not turns):
                yield Kernel("host wait", 0, calls)
            attributes = re.sub(r"condition=%\S+|metadata=.*|control-pred.*", "", line[found.end() :])
            for inner in bodies.keys() & re.findall(r"%[\w.-]+", attributes):
                yield from _kernels(inner, bodies, calls * (int(turns[1]) if turns else 1))
        elif opcode == "custom-call":
            yield Kernel(_library_call(line, operands), _bytes(_WORKSPACE.sub("", result), *operands), calls)
        elif opcode in ("fusion", "copy"):
            kind = _matmul(line, operands) if "gemm" in name else opcode
            yield Kernel(kind, _bytes(result, *operands), calls)
        elif opcode in _COLLECTIVES:
            yield Kernel(opcode, 0, calls)


def _library_call(line: str, operands: list[str]) -> str:
    target = re.findall(r'custom_call_target="(.*?)"', line)[0]
    if "fmha" in target:
        return "fused attention backward" if "Backward" in target else "fused attention"
    if "cublas" in target and "triangular" not in target:
        return _matmul(line, operands)
    return f"convolution {_dtype(operands)}" if "$conv" in target else target.strip("_")


def _matmul(line: str, operands: list[str]) -> str:
    is_tf32 = _dtype(operands) == "f32" and "HIGHEST" not in line
    return f"matmul {'tf32' if is_tf32 else _dtype(operands)}"


def _dtype(operands: list[str]) -> str:
    return _ARRAY.findall(operands[0])[0][0]


def _bytes(*types: str) -> int:
    return sum(
        int(re.sub(r"\D", "", dtype) or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for dtype, shape in _ARRAY.findall(" ".join(types))
    )
