"""The engine as callers may use it. Every route starts speech here."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from starlette.requests import HTTPConnection

from workbench.engine.aio import speaking
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.errors import FaultError, unknown_name
from workbench.models.catalog import CATALOG, Entry
from workbench.server.aliases import Aliases
from workbench.server.borrowed import BorrowedGpu, BorrowedSpeech, FetchToken
from workbench.server.gpu_tokens import TOKEN_HEADER, GpuTokens
from workbench.server.handles import refusing_if_out_of_handles
from workbench.server.inbox import Inbox
from workbench.server.limits import PUBLIC, Account, Accounts, Limits
from workbench.server.lockers import Lockers
from workbench.server.origin import client_address
from workbench.server.owner import Owner

Spoken = Speech | BorrowedSpeech


class Service:
    def __init__(self, engine: Engine, is_public: bool, gpu: BorrowedGpu | None = None) -> None:
        self.engine, self.is_public, self._gpu = engine, is_public, gpu
        self.limits = PUBLIC if is_public else Limits()
        self.lockers: Lockers | None = None
        if is_public:
            self.lockers = Lockers(engine.bank.baker().saved_parts(engine.settings.voice or ""))
        self.owner = Owner()
        self.gpu_tokens = GpuTokens()
        self.aliases = Aliases(engine)
        self._accounts = Accounts(self.limits)

    @property
    def models(self) -> dict[str, Entry]:
        """A model can be a path, so a caller may name only these."""
        chosen = [self.engine.model] if self.is_public else list(self.engine.entries)
        return CATALOG | {name: self.engine.entries[name] for name in chosen}

    def check_model(self, name: str) -> None:
        if name not in self.models:
            raise unknown_name("model", name, self.models)

    def borrows_gpu(self, model: str) -> bool:
        return bool(self._gpu and self.models[model].wants_gpu)

    def account(self, connection: HTTPConnection) -> Account:
        return self._accounts.of(client_address(connection))

    def is_owner(self, connection: HTTPConnection) -> bool:
        return not self.is_public and self.owner.is_proved_by(connection)

    @asynccontextmanager
    async def speaking(
        self,
        connection: HTTPConnection,
        text: Iterable[str],
        model: str,
        fetch_gpu_token: FetchToken | None = None,
        **options: Any,
    ) -> AsyncIterator[Spoken]:
        """Leaving the block aborts it. Text that came through an `Inbox` has been paid for.

        `fetch_gpu_token` gives a newer ZeroGPU token than the one that came with `connection`.
        """
        self.check_model(model)
        if not self.engine.is_running:
            raise FaultError("The engine has stopped. Start the server again.")
        account = self.account(connection)
        price = len(text) if isinstance(text, str) else 0
        account.check_length(price)
        if isinstance(text, Inbox) and not text.is_open:  # a model can do more with a whole text
            text = text.text
        async with AsyncExitStack() as stack:
            stack.enter_context(refusing_if_out_of_handles())
            stack.enter_context(account.streams.holding())
            with account.paying(price):
                if self._gpu and self.borrows_gpu(model):
                    token = connection.headers.get(TOKEN_HEADER)
                    borrowed = BorrowedSpeech(self.engine, self._gpu, token, fetch_gpu_token)
                    speech: Spoken = await stack.enter_async_context(borrowed)
                    await borrowed.start(text, model, options)
                else:
                    own = speaking(self.engine, text, model=model, **options)
                    speech = await stack.enter_async_context(own)
            yield speech
