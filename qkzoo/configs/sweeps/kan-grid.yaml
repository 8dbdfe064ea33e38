# A KAN on digits over grid sizes and spline degrees.
program: qkzoo
method: grid
metric: {name: mean/val/accuracy, goal: maximize}
command: ["${env}", "${program}", cv, --config, digits/kan, --config, "${args_json}", --wandb, qkzoo]
parameters:
  model.grid: {values: [3, 5, 10, 20]}
  model.k: {values: [1, 2, 3, 4]}
