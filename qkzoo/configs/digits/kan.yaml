# A KAN with one hidden level on the digits' 64 pixels, its grids fitted to the data.
model:
  class_path: KANClassifier
  init_args: {hidden: [32], grid: 3, l1: 1.0e-5}
data:
  class_path: Digits
  init_args: {batch_size: 64, min_batches: 16}
optimizer:
  class_path: AdamW
  init_args: {lr: 1.0e-2}
lr_scheduler: {class_path: OneCycle}
monitor: loss
trainer:
  max_epochs: 20
  callbacks:
    - class_path: GridUpdate
      init_args: {epochs: [1, 3], refine: {10: 6}, uniformity: 1.0}
