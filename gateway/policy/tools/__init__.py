"""A server's tools as callers are offered them, and the check of their arguments."""
