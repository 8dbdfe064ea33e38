# HNN-QC5 on DermaMNIST over the paper's batch sizes.
program: qkzoo
method: grid
metric: {name: mean/val/auc_macro, goal: maximize}
command: ["${env}", "${program}", cv, --config, dermamnist/hnn-qc5, --config, "${args_json}", --wandb, qkzoo]
parameters:
  data.batch_size:
    values: [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192]
