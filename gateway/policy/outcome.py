"""How a call can end, and why."""

from enum import StrEnum, auto


class Outcome(StrEnum):
    READ = auto()
    APPLIED = auto()
    UNCHANGED = auto()
    UNVERIFIED = auto()
    NOT_APPLIED = auto()
    PARTIAL = auto()
    FAILED = auto()
    UNKNOWN = auto()
    INPUT_REQUIRED = auto()
    CONFLICT = auto()
    PRECONDITION_REQUIRED = auto()
    FORBIDDEN = auto()
    INVALID = auto()
    BUSY = auto()
    UNAVAILABLE = auto()
    RATE_LIMITED = auto()
    HELD = auto()  # for review

    @property
    def succeeded(self) -> bool:
        return self in _SUCCESSES

    @property
    def may_have_written(self) -> bool:
        """Whether the server was sent the write, and did not turn it away untouched."""
        return self in _WRITTEN


_SUCCESSES = frozenset({Outcome.READ, Outcome.APPLIED, Outcome.UNCHANGED, Outcome.UNVERIFIED})
_WRITTEN = (_SUCCESSES - {Outcome.READ}) | {
    Outcome.NOT_APPLIED,
    Outcome.PARTIAL,
    Outcome.FAILED,
    Outcome.UNKNOWN,
}


class Reason(StrEnum):
    STALE = auto()
    EXISTS = auto()
    DELETED = auto()
    SUPERSEDED = auto()
    BACKEND = auto()
    BLIND_RETRY = auto()
    PRECONDITION_REQUIRED = auto()  # of a write that observe mode let through
    CONTENT = auto()
    SUSPENDED = auto()
    # These stand in the journal only.
    NO_GRANT = auto()
    READ_ONLY = auto()
    NOT_OFFERED = auto()
    UNKNOWN_TOOL = auto()


class Event(StrEnum):
    """The `outcome` of a journal entry that is no caller's write."""

    DRIFT = auto()
    BASELINE = auto()  # A scan took in items that were not on record.
    SUSPENDED = auto()
    RESUMED = auto()
    FORGOT = auto()
    REVERTED = auto()
    IMPORTED = auto()
    RELOADED = auto()
    RELOAD_REFUSED = auto()
    # How a hold ended.
    APPROVED = auto()
    REJECTED = auto()
    EXPIRED = auto()


WRITE_OUTCOMES: tuple[Outcome, ...] = tuple(each for each in Outcome if each is not Outcome.READ)
CONFLICT_REASONS = (
    *(Reason.STALE, Reason.EXISTS, Reason.DELETED, Reason.SUPERSEDED),
    *(Reason.BACKEND, Reason.BLIND_RETRY),
)
SENT = tuple(each for each in Outcome if each.may_have_written or each is Outcome.INPUT_REQUIRED)
