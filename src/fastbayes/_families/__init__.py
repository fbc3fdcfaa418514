"""Statistics, parameters and log-densities, a family to a file."""
