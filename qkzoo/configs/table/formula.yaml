# Any table to a short formula: a curve for each feature, then the few terms that matter.
model:
  class_path: KANClassifier
  init_args: {hidden: []}
data:
  class_path: Table
  init_args: {min_batches: 16}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-2}
monitor: loss
stages:
  - name: curves
    patience: 5
    trainer: {max_epochs: 30}
  - name: formula
    step: {class_path: Shorten, init_args: {terms: 6}}
    optimizer: {init_args: {lr: 3.0e-3}}
    patience: 5
    trainer: {max_epochs: 20}
