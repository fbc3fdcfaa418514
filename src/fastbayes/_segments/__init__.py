"""Profiles of segments: what sets each cluster or mixture component apart from all the rows."""
