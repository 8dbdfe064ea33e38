# H-QKAN with a shallow circuit, trained end to end on 16 principal components of the digits.
model:
  class_path: HQKAN
  init_args: {layers: 2, init: small}
data:
  class_path: Digits
  init_args: {batch_size: 64, min_batches: 16}
optimizer:
  class_path: Adam
  init_args: {lr: 3.0e-2}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 15}
