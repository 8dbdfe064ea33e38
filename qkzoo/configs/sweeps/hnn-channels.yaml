# HNN-QCn on DermaMNIST over the paper's ten sets of channels, at its batch size.
program: qkzoo
method: grid
metric: {name: mean/val/auc_macro, goal: maximize}
command: ["${env}", "${program}", cv, --config, dermamnist/hnn-qc5, --config, "${args_json}", --wandb, qkzoo]
parameters:
  data.batch_size: {value: 2048}
  model.channels:
    values:
      - [O1]
      - [YW4]
      - [YW4, O1]
      - [XYW4]
      - [XYW4, O1]
      - [XYW9]
      - [XYW9, O1]
      - [YW4, XYW4, O1]
      - [YW4, XYW4, XYW9]
      - [YW4, XYW4, XYW9, O1]
