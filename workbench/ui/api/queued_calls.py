"""What Gradio's queue lacks: cancelling one call of several, and forgetting old results."""

import asyncio

from gradio.queueing import Queue

MAX_KEPT = 2000  # sessions, and results that nobody has fetched


async def cancel_call(session: object, function: object, event: object) -> None:
    """Gradio would cancel all of the session's calls of that function, and answer only one."""
    name = f"{session}_{function}<gradio-sep>{event}"
    if task := next((each for each in asyncio.all_tasks() if each.get_name() == name), None):
        task.cancel()
        await asyncio.wait([task])


def forget_old_calls(queue: Queue, calling: str | None) -> None:
    """Forget the sessions that called longest ago. `calling` is the one that calls now."""
    sessions = queue.pending_event_ids_session
    if calling in sessions:
        sessions[calling] = sessions.pop(calling)
    running = {event.session_hash for event in queue.event_ids_to_events.values()}
    excess = sum(len(calls) or 1 for calls in sessions.values()) - MAX_KEPT
    for session, calls in list(sessions.items()):
        if excess <= 0:
            break
        if session not in running or len(calls) > MAX_KEPT:
            excess -= len(sessions.pop(session)) or 1
            queue.pending_messages_per_session.pop(session, None)
