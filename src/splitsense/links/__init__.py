"""Links: how messages travel, and how long that takes."""
