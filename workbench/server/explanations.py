"""`GET /v1/audio/speech/ID/explanation`: why one of the caller's own requests waited."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request, Response

from workbench.errors import WorkbenchError
from workbench.lab.history.query import History
from workbench.server.errors import HttpError
from workbench.server.limits import TokenBucket
from workbench.server.schemas import ExplanationResponse
from workbench.server.service import Service

_log = logging.getLogger(__name__)
_LEAST_CHARGE_S = 0.05
router = APIRouter(prefix="/v1")


@router.get("/audio/speech/{request_id:path}/explanation")
async def explain_speech(
    request_id: str, request: Request, response: Response
) -> ExplanationResponse:
    """Divide a request's wait for its first audio, and each of its gaps, among their causes.

    It must have come from your address, with your `Authorization` header.
    """
    response.headers["cache-control"] = "no-store"
    explainer: Explainer = request.app.state.explainer
    return await explainer.explain(request, request_id)


class Explainer:
    """It explains one request at a time, in a thread, since that takes CPU time from speech."""

    def __init__(self, service: Service) -> None:
        self._service, self._history = service, History.of(service.engine)
        self._thread = ThreadPoolExecutor(1, "workbench-explain")
        total_s = service.limits.total_explaining_s
        self._total_s = TokenBucket(total_s, "seconds for explanations", "This server")

    async def explain(self, request: Request, request_id: str) -> ExplanationResponse:
        unknown = HttpError(
            f"No request of yours named {request_id[:256]!r} is among this server's recent ones.",
            404,
            "request_not_found",
        )
        if (serial := self._service.requests.own_serial(request, request_id)) is None:
            raise unknown
        quota = self._service.quota(request)
        buckets = quota.explaining_s, self._total_s
        for bucket in buckets:
            bucket.check(_LEAST_CHARGE_S)
        with quota.explanations.holding():
            work = self._thread.submit(self._explain_timed, request_id, serial)
            explanation, used_s = await asyncio.wrap_future(work)
        for bucket in buckets:
            bucket.spend(max(used_s, _LEAST_CHARGE_S))
        if explanation is None:
            raise unknown
        return explanation

    def _explain_timed(
        self, request_id: str, serial: int
    ) -> tuple[ExplanationResponse | None, float]:
        explanation, start_s = None, time.thread_time()
        try:
            for summary in self._history.find(request_id, serial, limit=1):
                view = self._history.explain(summary, names_others=False).view()
                explanation = ExplanationResponse.model_validate(view)
        except WorkbenchError as error:  # its message may have the path of the history
            _log.warning("Cannot explain a request. %s", error)
        return explanation, time.thread_time() - start_s
