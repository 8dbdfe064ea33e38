# lfw/qcnn with depolarising and phase damping on every wire, after every layer.
model:
  class_path: QCNN
  init_args:
    init: small
    noise: {layer: {depolarizing: 0.01, phase_damping: 0.02}}
data:
  class_path: LFW
  init_args: {min_faces: 200, batch_size: 32}
loss: {kind: mse}
optimizer:
  class_path: Adam
  init_args: {lr: 5.0e-2, weight_decay: 1.0e-4}
lr_scheduler: {class_path: InverseSqrt}
monitor: loss
trainer: {max_epochs: 10}
