"""Carries one window's messages between its host's pipes and a gateway."""
