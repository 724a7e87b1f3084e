import itertools

import numpy as np
import pytest

from learnlab import Refusal
from learnlab.theory.circuits import Circuit, Gate, compile_circuit, parity_network

LOGIC = {
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "nand": lambda a, b: ~(a & b),
    "not": np.logical_not,
    "copy": np.copy,
}
both = pytest.mark.parametrize("activation", ["threshold", "square"])


def gate(kind, wires):
    return Gate(kind, tuple(wires[: 1 if kind in ("not", "copy") else 2]))


def assert_same_truth_table(circuit, activation):
    bits = np.array(list(itertools.product([False, True], repeat=circuit.inputs)))
    wires = list(bits.T)
    for kind, sources in circuit.gates:
        wires.append(LOGIC[kind](*(wires[source] for source in sources)))
    network = compile_circuit(circuit, activation)
    np.testing.assert_array_equal(network(bits, np.float32), np.array(wires)[list(circuit.outputs)].T)
    return network


@both
@pytest.mark.parametrize("kind", LOGIC)
def test_each_gate(kind, activation):
    assert assert_same_truth_table(Circuit(2, [gate(kind, [0, 1])], [2]), activation).depth == 2


@both
def test_random_layered_circuits_take_a_hidden_layer_a_level(activation):
    rng = np.random.default_rng(0)
    for _ in range(100):
        gates = [gate(rng.choice(list(LOGIC)), n // 8 * 8 + rng.integers(8, size=2)) for n in range(96)]
        assert assert_same_truth_table(Circuit(8, gates, range(96, 104)), activation).depth == 13


@both
def test_wires_may_skip_levels(activation):
    rng = np.random.default_rng(1)
    for _ in range(30):
        gates = [gate(rng.choice(list(LOGIC)), rng.integers(5 + n, size=2)) for n in range(30)]
        assert_same_truth_table(Circuit(5, gates, [34, 0, 20, 34, 9]), activation)
    assert assert_same_truth_table(Circuit(2, [], [1, 0]), activation).depth == 1


def test_squares_need_exact_bits_and_thresholds_do_not():
    copies = Circuit(1, [Gate("copy", (n,)) for n in range(25)], [25])
    assert compile_circuit(copies, "square")([1 + 1e-6]) == pytest.approx(3.74e14, rel=0.01)
    assert compile_circuit(copies, "threshold")([1 + 1e-6]) == 1


@pytest.mark.parametrize("bits", [1, 2, 7])
def test_parity_needs_a_threshold_unit_a_bit(bits):
    x = np.array(list(itertools.product([-1, 1], repeat=bits)))
    assert parity_network(bits).hidden_units == bits
    np.testing.assert_array_equal(parity_network(bits)(x)[:, 0], x.prod(axis=1))


@pytest.mark.parametrize(
    ("circuit", "message"),
    [
        (Circuit(2, [Gate("xnor", (0, 1))], [2]), "Did you mean xor"),
        (Circuit(2, [Gate("and", (0,))], [2]), "must read 2"),
        (Circuit(2, [Gate("not", (2,))], [2]), "wires 0 to 1"),
        (Circuit(2, [], [2]), "outputs"),
    ],
)
def test_refusals(circuit, message):
    with pytest.raises(Refusal, match=message):
        compile_circuit(circuit, "square")
