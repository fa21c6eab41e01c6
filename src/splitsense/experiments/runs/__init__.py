"""One run: putting the parties together, training, scoring and costing it, and predicting with it."""
