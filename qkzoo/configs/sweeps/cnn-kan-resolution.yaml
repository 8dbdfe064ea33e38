# CNN-KAN on Visual Wake Words at the paper's three input resolutions.
program: qkzoo
method: grid
metric: {name: mean/val/accuracy, goal: maximize}
command: ["${env}", "${program}", cv, --config, vww/cnn-kan, --config, "${args_json}", --wandb, qkzoo]
parameters:
  data.size: {values: [96, 128, 224]}
