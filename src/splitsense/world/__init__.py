"""People, rooms, and what a sensor sees of them."""
