"""What a real device adds to a circuit: noisy gates, readout errors and finite shots."""
