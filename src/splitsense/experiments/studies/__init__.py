"""Many runs: comparisons, sweeps and the two papers' reproductions."""
