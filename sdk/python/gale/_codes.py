"""The numbers that begin the messages of docs/abi.md."""

# Events
OPEN, PROCESS, TICK, FLUSH, FINISH, NEXT, SETTLED, RESUME, WAKE = range(9)

# Actions
EMIT, EMIT_WITH_ID, HOLD, ACK, FAIL, REJECT, RELEASE, UNREADABLE, POSITIONS, WAKE_AFTER = range(10)

# Outcomes
DONE, RETRY, FAILED, IDLE, ENDED = range(64, 69)
