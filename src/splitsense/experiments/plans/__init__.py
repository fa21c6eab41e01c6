"""Choosing each device's setting within limits."""
