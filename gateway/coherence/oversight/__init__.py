"""What oversight adds to a call: holding a write, recording what a reply shows, and notices."""
