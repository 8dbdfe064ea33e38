# HNN-QC5 on digits: 5 small CNNs on the channels YW4 + O1.
model:
  class_path: HNNQCn
  init_args: {channels: [YW4, O1], backbone: small_cnn}
data:
  class_path: Digits
  init_args: {batch_size: 64}
optimizer:
  class_path: AdamW
  init_args: {lr: 1.0e-2}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer: {max_epochs: 8}
