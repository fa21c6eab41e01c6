"""What a run gives away."""
