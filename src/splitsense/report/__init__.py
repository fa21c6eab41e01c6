"""Pages and plots, made from what a run folder holds."""
