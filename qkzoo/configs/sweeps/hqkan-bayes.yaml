# A Bayesian search over H-QKAN's size and optimiser on LFW.
program: qkzoo
method: bayes
metric: {name: mean/val/auc_macro, goal: maximize}
command: ["${env}", "${program}", cv, --config, lfw/hqkan, --config, "${args_json}", --wandb, qkzoo]
parameters:
  model.components: {values: [16, 32, 64, 100]}
  model.grid: {min: 2, max: 8}
  model.layers: {min: 2, max: 10}
  optimizer.lr: {distribution: log_uniform_values, min: 1.0e-3, max: 3.0e-2}
  optimizer.weight_decay: {distribution: log_uniform_values, min: 1.0e-5, max: 1.0e-2}
