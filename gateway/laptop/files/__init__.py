"""Memory that is plain files: the list of those that are watched, and their server."""
