"""The probe: measures whether a store loses updates, directly and through a gateway."""
