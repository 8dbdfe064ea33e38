# The QKAN paper's random forest on top tagging.
model: {class_path: Forest}
data: {class_path: TopTagging}
loss: {class_weights: balanced}
