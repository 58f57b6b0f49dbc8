"""What a pack is, and what it says of a call."""
