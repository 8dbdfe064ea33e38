# HNN-QC5 tuned for DermaMNIST: 5 small CNNs on the channels YW4 + O1, with no pretraining.
model:
  class_path: HNNQCn
  init_args: {channels: [YW4, O1], backbone: small_cnn}
data:
  class_path: MedMNIST
  init_args:
    name: dermamnist
    batch_size: 64
    augment: {hflip: true, vflip: true}
optimizer:
  class_path: AdamW
  init_args: {lr: 5.0e-3, weight_decay: 0.05}
lr_scheduler: {class_path: OneCycle, init_args: {warmup: 0.2}}
monitor: loss
trainer: {max_epochs: 20}
