# F-QKAN on the two people with the most faces: 8 components, 10 Ising layers.
model: {class_path: FQKAN}
data:
  class_path: LFW
  init_args: {min_faces: 200, batch_size: 8}
loss: {kind: mse}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-2}
monitor: loss
trainer: {max_epochs: 30}
