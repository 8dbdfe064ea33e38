# A shallow QCNN on 8 principal components of the digits.
model:
  class_path: QCNN
  init_args: {layers: 4, init: small}
data:
  class_path: Digits
  init_args: {batch_size: 64, min_batches: 16}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-1}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 15}
