"""A model of the listener's player, which starts at a request's first chunk."""

from dataclasses import dataclass

SMOOTH_UNDERRUN_S = 0.1
_READER_GRACE_S = 1.0
_ROUNDING_S = 0.001  # clients report whole milliseconds
_FASTEST_PLAYER = 2  # times real time. A client that claimed more could take the whole machine


@dataclass(slots=True)
class Playback:
    started_s: float | None = None
    dry_at_s: float = 0.0  # when it will have played all that it has
    produced_s: float = 0.0
    unread_s: float = 0.0
    underrun_s: float = 0.0

    def buffered_s(self, now_s: float) -> float:
        return max(0.0, self.dry_at_s - now_s)

    def reader_stalled(self, now_s: float) -> bool:
        """Audio that should have played a while ago is still unread, so nobody is listening."""
        return self.unread_s > _READER_GRACE_S and (
            self.unread_s > _READER_GRACE_S + self.dry_at_s - now_s
        )

    def add(self, audio_s: float, now_s: float) -> float:
        """Queue a chunk, and return how long the player had been waiting for it."""
        if self.started_s is None:
            self.started_s = self.dry_at_s = now_s
        underrun_s = 0.0 if self.reader_stalled(now_s) else max(0.0, now_s - self.dry_at_s)
        self.dry_at_s = max(self.dry_at_s, now_s) + audio_s
        self.produced_s += audio_s
        self.unread_s += audio_s
        self.underrun_s += underrun_s
        return underrun_s

    def read(self, audio_s: float, now_s: float) -> None:
        if self.reader_stalled(now_s):  # it is back, and plays on from where it stopped
            self.dry_at_s = now_s + self.unread_s
        self.unread_s = max(0.0, self.unread_s - audio_s)

    def report(self, played_s: float, now_s: float) -> None:
        """Take the player's true position. It is assumed to play on from there."""
        assert self.started_s is not None
        possible_s = min(
            self.produced_s - self.unread_s, _FASTEST_PLAYER * (now_s - self.started_s)
        )
        left_s = self.produced_s - min(played_s, possible_s)
        self.dry_at_s = now_s + left_s if left_s > _ROUNDING_S else min(self.dry_at_s, now_s)

    def forgive_silence(self, now_s: float) -> None:
        """The request was waiting for text until now, so that silence is not an underrun."""
        self.dry_at_s = max(self.dry_at_s, now_s)
