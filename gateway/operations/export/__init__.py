"""An export: a store as a directory of readable files, and its history as git commits."""
