"""F-QKAN: the fully quantum KAN, with rotations for splines and entanglers for sums."""

from qkzoo.layers.variational import AnsatzName
from qkzoo.zoo.component_circuit import ComponentCircuit


class FQKAN(ComponentCircuit):
    """RY of each principal component, then layers of RX RY RZ, IsingXX and distant CNOTs.

    From "Comparing Emerging and Hybrid Quantum-Kolmogorov Architectures for Image Classification".
    Of its 16 components the paper encodes the first 8, so only those are computed. It does not name
    the pairs: here IsingXX joins neighbours, and the CNOTs span half the wires.
    """

    ansatz: AnsatzName = "ising"
