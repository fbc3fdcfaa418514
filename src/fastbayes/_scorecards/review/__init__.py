"""What people read of a scorecard: its summary, its intervals and its card of points."""
