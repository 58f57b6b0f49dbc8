"""What oversight adds to a call: holding a write, and recording what a reply shows."""
