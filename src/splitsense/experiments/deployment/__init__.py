"""Each party on its own machine: training, and live prediction."""
