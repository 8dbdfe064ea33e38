# QKAN on top tagging: a KAN is pruned, retrained and turned into the paper's circuit.
model:
  class_path: QKAN
  init_args: {layout: tree, hidden: [[9, 9]], warm_start: distill}
data:
  class_path: TopTagging
  init_args: {batch_size: 256, min_batches: 16}
optimizer:
  class_path: Adam
  init_args: {lr: 5.0e-3}
stages:
  - name: base
    model:
      class_path: KANClassifier
      init_args:
        {squash: true, grid_range: [-1, 1], l1: 1.0e-4, entropy: 1.0e-4, coef: 5.0e-5, coef_diff: 1.0e-4}
    patience: 7
    trainer: {max_epochs: 60}
  - name: retrain
    step:
      class_path: Prune
      # A tree needs few edges, so it gives up more of validation than the default.
      init_args: {inputs: 0.01, nodes: 0.04, edges: 0.06, fan_in: 2, tolerance: 0.05}
    model:
      class_path: KANClassifier
      init_args:
        {squash: true, grid_range: [-1, 1], l1: 1.0e-4, entropy: 2.0e-4, coef: 5.0e-6, coef_diff: 1.0e-5}
    patience: 6
    trainer: {max_epochs: 20}
  - name: circuit
    step: {class_path: ToCircuit}
    lr_scheduler:
      class_path: ReduceLROnPlateau
      init_args: {monitor: val_loss, factor: 0.5, patience: 2}
    patience: 8
    trainer: {max_epochs: 50}
rescore:
  ideal: {noise: null, shots: null}
  shots: {noise: null, shots: 1024}
  manila: {noise: manila, shots: 1024}
