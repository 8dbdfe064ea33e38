"""One module for each subcommand, whose ``run`` takes the rest of the command line."""
