"""Packs, access, revisions, decisions and reports. No I/O."""
