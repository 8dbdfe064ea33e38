# The QKAN paper's random forest on quark and gluon jets.
model: {class_path: Forest}
data: {class_path: QuarkGluon}
loss: {class_weights: balanced}
