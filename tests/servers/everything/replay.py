"""What lets a session's client resume a closed stream with Last-Event-ID."""

from collections import deque
from itertools import count

from mcp.server.streamable_http import EventMessage, EventStore


class RecentEvents(EventStore):
    def __init__(self):
        self._ids = count(1)
        self._events = deque(maxlen=1000)

    async def store_event(self, stream_id, message):
        event_id = str(next(self._ids))
        self._events.append((event_id, stream_id, message))
        return event_id

    async def replay_events_after(self, last_event_id, send_callback):
        resumed = None
        for event_id, stream_id, message in list(self._events):
            if event_id == last_event_id:
                resumed = stream_id
            elif stream_id == resumed and message is not None:
                await send_callback(EventMessage(message, event_id))
        return resumed
