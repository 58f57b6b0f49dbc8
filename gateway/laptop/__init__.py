"""One person's memories: a background gateway for each, and the windows that join it."""
