"""Lloyd's algorithm, and the strategies that speed it up without changing a label."""
