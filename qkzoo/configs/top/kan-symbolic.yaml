# A KAN on top tagging, pruned as in top/qkan, then written as formulas and fine-tuned.
model:
  class_path: KANClassifier
  init_args: {hidden: [[9, 9]], squash: true, grid_range: [-1, 1]}
data:
  class_path: TopTagging
  init_args: {batch_size: 256, min_batches: 16}
optimizer:
  class_path: Adam
  init_args: {lr: 5.0e-3}
stages:
  - name: base
    model:
      init_args: {l1: 1.0e-4, entropy: 1.0e-4, coef: 5.0e-5, coef_diff: 1.0e-4}
    patience: 7
    trainer: {max_epochs: 60}
  - name: retrain
    step: {class_path: Prune, init_args: {inputs: 0.01, nodes: 0.04, edges: 0.06, fan_in: 2}}
    model:
      init_args: {l1: 1.0e-4, entropy: 2.0e-4, coef: 5.0e-6, coef_diff: 1.0e-5}
    patience: 6
    trainer: {max_epochs: 20}
  - name: symbolic
    step: {class_path: Symbolic, init_args: {min_r2: 0.85}}
    optimizer: {init_args: {lr: 1.0e-3}}
    patience: 5
    trainer: {max_epochs: 15}
