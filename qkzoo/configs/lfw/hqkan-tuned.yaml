# H-QKAN tuned for LFW: more components, a small circuit, augmentation, and end-to-end training.
model:
  class_path: HQKAN
  init_args: {components: 64, hidden: [32], grid: 5, wires: 4, layers: 2, init: small}
data:
  class_path: LFW
  init_args:
    min_faces: 200
    batch_size: 32
    augment: {hflip: true, rotation: 4, shift: 0.03}
loss: {label_smoothing: 0.1}
optimizer:
  class_path: AdamW
  init_args: {lr: 1.0e-2, weight_decay: 0.1}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 300}
