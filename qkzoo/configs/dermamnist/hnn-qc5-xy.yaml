# HNN-QC5 on DermaMNIST: 5 LCNets on the channels XYW4 + O1.
model:
  class_path: HNNQCn
  init_args: {channels: [XYW4, O1], backbone: lcnet_050, pretrained: false}
data:
  class_path: MedMNIST
  init_args: {name: dermamnist, batch_size: 128, folds: 6}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-4}
monitor: auc_macro
trainer: {max_epochs: 200}
