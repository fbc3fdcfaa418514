"""Starting centres."""
