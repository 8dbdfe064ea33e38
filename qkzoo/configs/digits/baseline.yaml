# One small CNN on the original digits.
model:
  class_path: HNNQCn
  init_args: {channels: [O1], backbone: small_cnn}
data:
  class_path: Digits
  init_args: {batch_size: 64}
optimizer:
  class_path: AdamW
  init_args: {lr: 1.0e-2}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 8}
