"""Building blocks of the zoo's models, in plain torch."""
