"""One page's own simulated server: its engine, its crowd and its frames."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

from workbench.defaults import SIMULATED
from workbench.engine.aio import in_thread
from workbench.engine.engine import Engine
from workbench.errors import unknown_name
from workbench.lab.crowd import Crowd
from workbench.lab.experiments import EXPERIMENTS, Scorecard, Setup
from workbench.lab.sizing import best_engine
from workbench.models.catalog import CATALOG
from workbench.planning.profiles import Profile, choose_profile
from workbench.server.limits import ConcurrencyLimit
from workbench.simulation.cards import CARDS
from workbench.simulation.device import find_simulated
from workbench.ui.backend.live_frames import MergingFrameMaker, encode_frame
from workbench.ui.backend.messages import Simulate


def check_names(model: str, cards: Sequence[str]) -> None:
    """Elsewhere a model or a card can be a file, which a visitor must not name."""
    if model not in CATALOG.built_in:
        raise unknown_name("model to simulate", model, CATALOG.built_in)
    for card in cards:
        if card not in CARDS:
            raise unknown_name("GPU", card, CARDS)


def start_engine(model: str, card: str, outlook: str, setup: Setup | None) -> Engine:
    """With no `setup`, it has the settings that sizing would advise for the card."""
    check_names(model, [card])
    profile = choose_profile(model, setup.profile if setup else None)
    if setup is None:
        middle = find_simulated(SIMULATED + card)
        assert middle
        with best_engine(profile, middle)[0] as best:
            profile = Profile(best.settings, {})
    switches = [*(setup.switches if setup else ()), *([] if outlook == "middle" else [outlook])]
    return Engine(profile=profile, device=",".join([SIMULATED + card, *switches]))


class PageSimulation:
    def __init__(self, engine: Engine, serial: int, is_scored: bool, cleanup: ExitStack) -> None:
        self.engine, self.crowd, self.serial = engine, Crowd(engine), serial
        self.used_s = time.monotonic()  # when its page last sent a message
        self._make_frame, self._cleanup = MergingFrameMaker(engine), cleanup
        self._scorecard = Scorecard() if is_scored else None

    @classmethod
    async def start(cls, asked: Simulate, limits: Sequence[ConcurrencyLimit]) -> Self:
        """It holds a place in each of `limits` until it is closed."""
        setup = None
        if asked.experiment is not None:
            if asked.experiment not in EXPERIMENTS:
                raise unknown_name("experiment", asked.experiment, EXPERIMENTS)
            setup = EXPERIMENTS[asked.experiment].setups[asked.setup]
        with ExitStack() as cleanup:
            for limit in limits:
                cleanup.enter_context(limit.holding())
            start = partial(start_engine, asked.model, asked.card, asked.outlook, setup)
            engine = cleanup.enter_context(await in_thread(start, discard=Engine.close))
            return cls(engine, asked.serial, setup is not None, cleanup.pop_all())

    def next_frame(self) -> str:
        frame, score = self._make_frame(), None
        if self._scorecard:
            self._scorecard.add(frame)
            score = self._scorecard.figures
        return encode_frame(frame, self.engine, self.crowd, simulation=self.serial, score=score)

    def close(self) -> None:
        self.crowd.resize(0)
        self._cleanup.close()
