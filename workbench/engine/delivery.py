"""A request's voice and speed, which its text can change: each change opens another stream."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from workbench.cancellation import WorkCancelled, cancelled_when
from workbench.downloads import watched
from workbench.engine.failures import as_failure
from workbench.engine.loaded_models import LoadedModels
from workbench.engine.request import Request, Turn
from workbench.errors import QueueFullError
from workbench.models.contract import Model, Stream
from workbench.models.options import FASTEST, SLOWEST, SpeechOptions
from workbench.text.segments import Delivery


@dataclass(eq=False)
class StreamOpener:
    """Opens the streams of one request."""

    model: Model
    open_stream: Callable[[object, SpeechOptions], Stream]
    find_voice: Callable[[str], object]  # for a name in the text
    voice: object
    options: SpeechOptions
    is_whole_text: bool
    realtime: bool
    _opened: int = 0

    def open(self, delivery: Delivery, frames_made: int = 0) -> Turn:
        """A speed that the model cannot give is made by stretching its audio.

        Ordinary speech survives being sped up better than speech that is already hurried.
        """
        given = self.options
        speed = min(max((given.speed or 1.0) * delivery.rate, SLOWEST), FASTEST)
        slowest, fastest = self.model.speed_range if "speed" in self.model.options else (1.0, 1.0)
        own_speed = max(speed, slowest) if speed <= fastest else 1.0
        changes = {
            "speed": None if own_speed == 1 else own_speed,
            "seed": None if given.seed is None else given.seed + self._opened,
            "max_frames": given.max_frames and max(1, given.max_frames - frames_made),
        }
        voice = self.voice if delivery.voice is None else self.find_voice(delivery.voice)
        stream = self.open_stream(voice, given.model_copy(update=changes))
        try:
            if not self.realtime:
                stream.expect_no_listener()
            if self.is_whole_text:
                stream.expect_whole_text()
        except BaseException:
            stream.close()
            raise
        self._opened += 1
        return Turn(stream, own_speed, speed / own_speed)


class DeliveryChanger:
    """A voice may need a download, a load or a bake, so the loop's thread does not open it."""

    def __init__(self, opener: StreamOpener, models: LoadedModels, has_threads: bool) -> None:
        self._opener, self._models, self._has_threads = opener, models, has_threads
        self._context = copy_context()  # whose saved voices these are, and who agrees to downloads

    def __call__(self, request: Request, delivery: Delivery) -> None:
        """Start the change. The table's lock is held."""
        work = partial(self._context.copy().run, self._change, request, delivery)
        if not self._has_threads:
            request.table.deferred.append(work)
            request.table.lock.notify_all()
            return
        start_voice_thread(work)

    def _change(self, request: Request, delivery: Delivery) -> None:
        with ending_on_failure(request):
            watched(partial(self._switch, request, delivery))

    def _switch(self, request: Request, delivery: Delivery) -> None:
        usage = request.status.usage
        with self._models.pinning():
            turn = self._opener.open(delivery, usage.output_tokens if usage else 0)
            try:
                request.text.resume(turn.stream.text_rules)
                with request.table.lock:
                    self._models.check_request(turn, request.text)
                    if not request.finish_reason:
                        request.begin_turn(turn)
            finally:
                if request.stream is not turn.stream:
                    turn.stream.close()


def start_voice_thread(work: Callable[[], object]) -> None:
    try:
        threading.Thread(None, work, "workbench-voice", daemon=True).start()
    except RuntimeError:
        raise QueueFullError("The engine can start no more threads. Try again soon.") from None


@contextmanager
def ending_on_failure(request: Request) -> Iterator[None]:
    """Wraps slow work on a request's next voice, which stops if the request ends."""
    try:
        with suppress(WorkCancelled), cancelled_when(lambda: bool(request.finish_reason)):
            yield
    except Exception as error:
        request.end(as_failure(error, "its change of voice"))
    except KeyboardInterrupt:
        request.end()
        raise
