# HNN-QCn's baseline on CIFAR-10: one LCNet on the original image.
model:
  class_path: HNNQCn
  init_args: {channels: [O1], backbone: lcnet_050, pretrained: false}
data:
  class_path: CIFAR10
  init_args: {batch_size: 128, folds: 6}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-4}
monitor: auc_macro
trainer: {max_epochs: 200}
