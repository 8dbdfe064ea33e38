"""Times QuantumLayer, forward and backward in float32, beside PennyLane and TensorCircuit-NG.

    python benchmarks/circuits.py [layers] [tensorcircuit] [noise] [jet] [families] [noisy-families]

With no argument every table is run, which takes about five minutes, nearly all of it the peers'.
"""

import sys
import time
from functools import partial

import pennylane as qml
import torch
from timing import header, row, side_by_side

from qkzoo.quantum import QuantumLayer

OPTIONS = {"lightning.qubit": {"diff_method": "adjoint", "device_vjp": True}}


def step(layer, inputs):
    layer.zero_grad()
    outputs = layer(inputs)
    outputs.sum().backward()
    return outputs.detach()


def steps(layer, parts):
    return torch.cat([step(layer, part) for part in parts])


def pair(circuit, shapes, device):
    """Return TorchLayer on a device, and QuantumLayer with the same weights."""
    theirs = qml.qnn.TorchLayer(
        qml.QNode(circuit, qml.device(device), **OPTIONS.get(device, {})), shapes
    )
    ours = QuantumLayer(circuit, shapes)
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours


def race(case, circuit, shapes, inputs, devices, target, seconds=0.6, piece=None):
    """Print our time beside that of the fastest device, having checked that the numbers agree."""
    times = {}
    for device in devices:
        theirs, ours = pair(circuit, shapes, device)
        # lightning.qubit runs samples one by one anyway, and misreads a batch in IQPEmbedding.
        parts = inputs.split(1 if device == "lightning.qubit" else piece or len(inputs))
        calls = [partial(steps, theirs, parts), partial(step, ours, inputs)]
        start = time.perf_counter()
        expected = calls[0]()
        once = time.perf_counter() - start
        torch.testing.assert_close(ours(inputs).ravel(), expected.ravel(), atol=1e-4, rtol=1e-4)
        if once > 1 or any(once > 3 * best for best, _ in times.values()):
            times[device] = [once, *side_by_side(calls[1], seconds=seconds / 2)]  # once is enough
        else:
            times[device] = side_by_side(*calls, seconds=seconds)
    fastest = min(times, key=times.get)
    row(case, fastest, *times[fastest], target)


def ring(wires, gate=qml.CNOT, angles=None):
    for wire in range(wires if wires > 2 else 1):
        gate(*([] if angles is None else [angles[wire]]), [wire, (wire + 1) % wires])


def layered(inputs, weights, noisy=False, reupload=False, embed=qml.AngleEmbedding):
    wires = weights.shape[1]
    for number, layer in enumerate(weights):
        if reupload or number == 0:
            embed(inputs, range(wires))
        for wire in range(wires):
            qml.Rot(*layer[wire], wire)
        ring(wires)
        for wire in range(wires * noisy):
            qml.DepolarizingChannel(0.01, wire)
            qml.PhaseDamping(0.02, wire)
    return qml.expval(qml.Z(0))


def variant(**options):
    return lambda inputs, weights: layered(inputs, weights, **options)


def controlled(inputs, weights):
    wires = weights.shape[1]
    qml.AngleEmbedding(inputs, range(wires))
    for layer in weights:
        for wire in range(wires):
            qml.RY(layer[wire, 0], wire)
            qml.RZ(layer[wire, 1], wire)
        ring(wires, qml.CRX, layer[:, 2])
    return [qml.expval(qml.Z(wire)) for wire in range(wires)]


def jet(wires):
    """Return the top-tagging circuit and its shapes: one sum node, then products of two wires."""
    edges = [(edge % wires, edge % 22) for edge in range(wires * 18 // 11)]

    def circuit(inputs, coefficients, couplings):
        for edge, (wire, feature) in enumerate(edges):
            angle = torch.arccos(inputs[..., feature].clamp(-0.9999, 0.9999))
            for degree in range(4):
                qml.RY(coefficients[edge, degree], wire)
                qml.RZ(angle, wire)
            qml.RY(coefficients[edge, 4], wire)
        for node in range(1, wires, 2):
            qml.IsingZZ(couplings[node + 1], [node, node + 1])
            qml.CNOT([node + 1, node])
        qml.RY(couplings[0], 0)
        for node in range(1, wires, 2):
            qml.IsingZZ(couplings[node], [node, 0])
            qml.CNOT([node, 0])
        return qml.expval(qml.Z(0))

    return circuit, {"coefficients": (len(edges), 5), "couplings": wires}


def layers():
    header("8 qubits x 10 layers (Rot, CNOT ring)")
    for batch, target in [(8, 100), (64, 75), (1024, 40)]:
        shapes, inputs = {"weights": (10, 8, 3)}, torch.rand(batch, 8)
        race(f"batch {batch}", variant(), shapes, inputs, ["default.qubit"], target, 1.5)


def tensorcircuit():
    import jax
    import numpy as np
    import tensorcircuit as tc

    backend = tc.set_backend("jax")

    def one_layer(state, angles):
        circuit = tc.Circuit(8, inputs=state)
        for wire in range(8):
            circuit.rz(wire, theta=angles[wire, 0])
            circuit.ry(wire, theta=angles[wire, 1])
            circuit.rz(wire, theta=angles[wire, 2])
        for wire in range(8):
            circuit.cnot(wire, (wire + 1) % 8)
        return circuit.state(), None

    def expectation(weights, sample):
        circuit = tc.Circuit(8)
        for wire in range(8):
            circuit.rx(wire, theta=sample[wire])
        state, _ = jax.lax.scan(one_layer, circuit.state(), weights)
        return backend.real(tc.Circuit(8, inputs=state).expectation_ps(z=[0]))

    def total(weights, inputs):
        return jax.vmap(expectation, (None, 0))(weights, inputs).sum()

    header("The same, against jax.jit with scan, compile time left out")
    ours, jitted = (
        QuantumLayer(variant(), {"weights": (10, 8, 3)}),
        jax.jit(jax.value_and_grad(total)),
    )
    for batch, target in [(8, 2), (64, 5), (1024, 10)]:
        inputs = torch.rand(batch, 8)
        arrays = [jax.numpy.asarray(tensor.detach().numpy()) for tensor in (ours.weights, inputs)]
        step(ours, inputs)
        np.testing.assert_allclose(ours.weights.grad, jitted(*arrays)[1], atol=1e-2)
        times = side_by_side(
            lambda arrays=arrays: jax.block_until_ready(jitted(*arrays)),
            partial(step, ours, inputs),
        )
        row(f"batch {batch}", "TensorCircuit-NG", *times, target)


def noise():
    header("The same, with depolarising and phase damping after each layer")
    for batch, target in [(8, 400), (64, 3000)]:
        shapes, inputs = {"weights": (10, 8, 3)}, torch.rand(batch, 8)
        # default.mixed keeps every density matrix for its backward pass, so it gets 8 at a time.
        race(f"batch {batch}", variant(noisy=True), shapes, inputs, ["default.mixed"], target, 2, 8)


def jets():
    header("The jet circuit, batch 256")
    inputs = torch.rand(256, 22) * 2 - 1
    race("11 qubits", *jet(11), inputs, ["default.qubit"], 200)
    cases = [(11, None), (11, "manila"), (101, None), (101, "manila")]
    circuits = [QuantumLayer(*jet(wires), noise=noise) for wires, noise in cases]
    times = side_by_side(*(partial(step, layer, inputs) for layer in circuits))
    print("\n| Qubits | Noise | ms | Times the ideal 11 qubits |\n| ---: | --- | ---: | ---: |")
    for (wires, noise), seconds in zip(cases, times, strict=True):
        print(f"| {wires} | {noise or 'none'} | {seconds * 1e3:.2f} | {seconds / times[0]:.1f} |")
    print("\nThe target for 101 qubits with noise is at most 15.")


def families():
    header("Other circuits, 4 layers, against the faster device")
    amplitudes = partial(qml.AmplitudeEmbedding, normalize=True)
    circuits = {
        "layers": variant(),
        "re-uploading": variant(reupload=True),
        "IQP": variant(embed=qml.IQPEmbedding),
        "amplitudes": variant(embed=amplitudes),
        "controlled": controlled,
    }
    for wires, batch in [(2, 1), (2, 1024), (5, 32), (10, 32), (14, 8), (18, 1), (18, 4)]:
        for name, circuit in circuits.items():
            inputs = torch.rand(batch, 2**wires if name == "amplitudes" else wires)
            # lightning.qubit has no chance on large batches, and default.qubit keeps every state.
            devices = ["lightning.qubit"] * (batch <= 32)
            devices += ["default.qubit"] * (batch * 2**wires <= 2**18)
            case = f"{name}, {wires} qubits, batch {batch}"
            race(case, circuit, {"weights": (4, wires, 3)}, inputs, devices, 10, 0.3)


def noisy_families():
    header("Noisy circuits, 2 layers")
    circuits = {"layers": variant(noisy=True), "re-uploading": variant(noisy=True, reupload=True)}
    for wires, batch in [(2, 1), (2, 1024), (4, 256), (6, 32), (8, 4), (10, 1)]:
        for name, circuit in circuits.items():
            case, inputs = f"{name}, {wires} qubits, batch {batch}", torch.rand(batch, wires)
            race(case, circuit, {"weights": (2, wires, 3)}, inputs, ["default.mixed"], 10, 0.3)


TABLES = {
    "layers": layers,
    "tensorcircuit": tensorcircuit,
    "noise": noise,
    "jet": jets,
    "families": families,
    "noisy-families": noisy_families,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
