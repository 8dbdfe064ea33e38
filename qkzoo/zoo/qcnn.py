"""QCNN: principal components, as the angles of a layered circuit."""

from qkzoo.layers.variational import AnsatzName
from qkzoo.zoo.component_circuit import ComponentCircuit


class QCNN(ComponentCircuit):
    """RX of each principal component, then layers of RZ RY RZ and a ring of CNOTs.

    From "Comparing Emerging and Hybrid Quantum-Kolmogorov Architectures for Image Classification".
    It encodes its input once; the paper's 40 gates a layer would need ``reupload``.
    """

    ansatz: AnsatzName = "ring"
