"""What the parties say to each other, how numbers become bytes, and what a link is."""
