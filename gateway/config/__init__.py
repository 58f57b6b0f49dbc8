"""The configuration file, and the packs that it names."""
