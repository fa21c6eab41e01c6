"""What an experiment file can say, and the recipes that fill in the rest."""
