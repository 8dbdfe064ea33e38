# CNN-KAN on Visual Wake Words: is there a person in the picture?
model:
  class_path: CNNKAN
  init_args: {head: kan}
data:
  class_path: VWW
  init_args:
    size: 128
    batch_size: 64
    augment: {hflip: true, rotation: 10}
loss: {label_smoothing: 0.1}
optimizer:
  class_path: AdamW
  init_args: {lr: 2.0e-3, weight_decay: 1.0e-5}
lr_scheduler: {class_path: Cosine}
monitor: accuracy
patience: 10
trainer:
  max_epochs: 100
  gradient_clip_val: 1.0
  callbacks: [{class_path: AverageWeights, init_args: {decay: 0.99}}]
