"""Boolean circuits compiled to threshold or square networks. Bits are 0 and 1.

Each level of the circuit becomes one hidden layer, and a wire that skips a level is copied through it.
A square network needs exact bits, because each layer can double an input's error.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from learnlab.errors import Refusal, suggest
from learnlab.theory.networks import Affine, Network, require_size


class Gate(NamedTuple):
    kind: str  # a key of GATES
    wires: tuple[int, ...]  # what it reads


class Circuit(NamedTuple):
    """Wires are numbered from 0: first the inputs, then one for each gate in order."""

    inputs: int
    gates: Sequence[Gate]
    outputs: Sequence[int]


class Recipe(NamedTuple):
    """constant + sum over the units (scale, bias) of scale * activation(weights . bits + bias)."""

    weights: tuple[float, ...]
    units: tuple[tuple[float, float], ...]
    constant: float = 0


GATES = {
    "and": {"threshold": Recipe((1, 1), ((1, -1.5),)), "square": Recipe((1, 1), ((0.5, -0.5),), -0.125)},
    "or": {"threshold": Recipe((1, 1), ((1, -0.5),)), "square": Recipe((1, 1), ((-0.5, -1.5),), 1.125)},
    "nand": {"threshold": Recipe((-1, -1), ((1, 1.5),)), "square": Recipe((1, 1), ((-0.5, -0.5),), 1.125)},
    "xor": {"threshold": Recipe((1, 1), ((1, -0.5), (-1, -1.5))), "square": Recipe((1, -1), ((1, 0),))},
    "not": {"threshold": Recipe((-1,), ((1, 0.5),)), "square": Recipe((-1,), ((1, 1),))},
    "copy": {"threshold": Recipe((1,), ((1, -0.5),)), "square": Recipe((1,), ((1, 0),))},
}


def compile_circuit(circuit: Circuit, activation: Literal["threshold", "square"]) -> Network:
    """A network that maps the input bits to the output bits exactly."""
    if activation not in ("threshold", "square"):
        raise Refusal(f"A circuit compiles to threshold or square units, not {activation} ones.")
    _check(circuit)
    levels = _levels(circuit)
    widths = [sum(len(GATES[gate.kind][activation].units) for gate in level.values()) for level in levels]
    require_size([circuit.inputs, circuit.inputs, *widths, len(circuit.outputs)], "Use a smaller circuit.")
    # Each live wire as an affine function of the latest layer's units, with the constant last.
    live, layers = dict(enumerate(np.eye(circuit.inputs, circuit.inputs + 1))), []
    for level, width in zip(levels, widths, strict=True):
        units: list[np.ndarray] = []
        following = {wire: np.zeros(width + 1) for wire in level}
        for wire, gate in level.items():
            recipe = GATES[gate.kind][activation]
            following[wire][-1] = recipe.constant
            for scale, bias in recipe.units:
                following[wire][len(units)] = scale
                units.append(np.dot(recipe.weights, [live[source] for source in gate.wires]))
                units[-1][-1] += bias
        layers.append(Affine.from_rows(units))
        live = following
    return Network([*layers, Affine.from_rows([live[wire] for wire in circuit.outputs])], activation)


def parity_network(bits: int) -> Network:
    """The product of inputs of -1 and +1, from `bits` threshold units.

    With S the number of -1 entries, it is 1 + 2 sum_j (-1)^j [S > j - 1/2], for j from 1 to `bits`.
    """
    require_size([bits, bits, 1], "Use fewer bits.")
    j = np.arange(1, bits + 1)
    hidden = Affine(np.full((bits, bits), -0.5), bits / 2 - j + 0.5)
    return Network([hidden, Affine(2 * (-1.0) ** j[:, None], np.ones(1))], "threshold")


def _levels(circuit: Circuit) -> list[dict[int, Gate]]:
    """The gate behind each wire that is needed, at each level from the first to the last."""
    depths = [0] * circuit.inputs
    for gate in circuit.gates:
        depths.append(1 + max(depths[wire] for wire in gate.wires))
    levels, needed = [], set(circuit.outputs)
    for depth in range(max(depths[wire] for wire in needed), 0, -1):
        level = {
            wire: circuit.gates[wire - circuit.inputs] if depths[wire] == depth else Gate("copy", (wire,))
            for wire in sorted(needed)
        }
        levels.append(level)
        needed = {wire for gate in level.values() for wire in gate.wires}
    return levels[::-1]


def _check(circuit: Circuit) -> None:
    for number, (kind, wires) in enumerate(circuit.gates):
        if kind not in GATES:
            raise Refusal(f"Gate {number} is of the unknown kind {kind}. {suggest(kind, GATES)}")
        count, own = len(GATES[kind]["square"].weights), circuit.inputs + number
        if len(wires) != count or not all(0 <= wire < own for wire in wires):
            raise Refusal(
                f"Gate {number} ({kind}) must read {count} of the wires 0 to {own - 1}, not {wires}."
            )
    total = circuit.inputs + len(circuit.gates)
    if not circuit.outputs or not all(0 <= wire < total for wire in circuit.outputs):
        raise Refusal(f"The outputs must be one or more of the wires 0 to {total - 1}.")
