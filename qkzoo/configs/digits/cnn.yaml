# A plain CNN on digits.
model:
  class_path: CNN
  init_args: {channels: [32, 64]}
data:
  class_path: Digits
  init_args: {batch_size: 64, min_batches: 16}
optimizer:
  class_path: AdamW
  init_args: {lr: 1.0e-2}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 12}
