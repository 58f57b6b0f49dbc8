"""A server on the official SDK with everything that the conformance suite asks for.

The names, and the values that the suite compares, are set by its scenarios.
"""
