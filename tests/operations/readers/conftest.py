from tests.operations.review.kit import without_waiting

__all__ = ["without_waiting"]
