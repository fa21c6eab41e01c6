"""Finding samples, reading them, matching them across devices and splitting them."""
