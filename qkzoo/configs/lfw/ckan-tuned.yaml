# The convolutional KAN tuned for LFW: three narrow blocks with BatchNorm, and augmentation.
model:
  class_path: CKAN
  init_args: {channels: [16, 32, 64], hidden: [32], norm: true, dropout: 0.1}
data:
  class_path: LFW
  init_args:
    min_faces: 70
    batch_size: 32
    augment: {hflip: true, rotation: 5, shift: 0.04}
loss: {label_smoothing: 0.1}
optimizer:
  class_path: AdamW
  init_args: {lr: 3.0e-3, weight_decay: 0.05}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 25}
