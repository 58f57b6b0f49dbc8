"""What a host runs before and after its own tools, to name and refuse writes to plain files."""
