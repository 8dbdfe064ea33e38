"""What the subcommands do: training, cross-validation and evaluation, into run folders."""
