"""Segments for people: what sets each apart, and a plane to draw them on."""
