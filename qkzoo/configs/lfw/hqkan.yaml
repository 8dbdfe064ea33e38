# H-QKAN on the two people with the most faces: first the KAN alone, then the circuit.
model: {class_path: HQKAN}
data:
  class_path: LFW
  init_args: {min_faces: 200, batch_size: 32}
loss: {kind: mse}
optimizer:
  class_path: Adam
  init_args: {lr: 5.0e-3, weight_decay: 1.0e-4}
monitor: loss
trainer: {max_epochs: 30}
stages:
  - name: kan
    model: {init_args: {pretrain: true}}
  - name: circuit
    step: {class_path: Freeze, init_args: {modules: [encoder]}}
