"""One page's History tab. The owner sees all that is recorded, and a visitor their own requests."""

from collections import OrderedDict, deque
from typing import Any

from workbench.engine.timeline import Summary
from workbench.errors import WorkbenchError
from workbench.lab.history.query import History
from workbench.lab.results import Result
from workbench.ui.backend import messages
from workbench.ui.backend.page_results import as_base64_file, page_view
from workbench.ui.backend.shared_state import SharedPageState

MAX_ROWS = 50
_KEPT_ROWS, _KEPT_SERIALS = 1000, 1000
_SHOWN = (
    *("row", "basis", "id", "at", "model", "priority", "tags"),
    *("first_audio_s", "wait_s", "underrun_s", "outcome", "error", "trouble"),
)


class HistoryTab:
    """`answer` and `listed` block, and are called on one thread."""

    def __init__(self, shared: SharedPageState) -> None:
        self._engine = engine = shared.engine
        self.own_serials: deque[int] = deque(maxlen=_KEPT_SERIALS)
        self._rows: OrderedDict[str, Summary] = OrderedDict()
        basis = engine.simulated.basis if engine.simulated else "measured"
        self._bases = {engine.recorder.session: basis}

    def listed(self, row: str) -> Summary:
        """A request that this page has been shown, as it is now."""
        if (summary := self._rows.get(row)) is None:
            raise WorkbenchError("That request is no longer in this page's list. Find it again.")
        recorder = self._engine.recorder
        is_ours = summary.session == recorder.session
        return (recorder.summary(summary.serial) if is_ours else None) or summary

    def answer(self, asked: messages.ListOwnRequests | messages.OwnersQuestion) -> dict[str, Any]:
        history = History.of(self._engine)
        if isinstance(asked, messages.ListOwnRequests):
            latest = list(self.own_serials)[::-1][: MAX_ROWS + 1]
            return self._list(history, [each for n in latest for each in history.find(serial=n)])
        since, until = asked.since, asked.until
        if asked.last_s:
            until = self._engine.recorder.now
            since = until - asked.last_s
        if isinstance(asked, messages.FindRequests):
            wanted: dict[str, Any] = {"request_id": asked.id, "tag": asked.tag}
            times: dict[str, Any] = {"since": since, "until": until}
            found = history.find(**wanted, **times, worst=asked.worst, limit=MAX_ROWS + 1)
            return self._list(history, found)
        if isinstance(asked, messages.OpenHistory) and asked.row is not None:
            summary = self.listed(asked.row)
            return _view_around(history.around(summary), summary)
        if since is None or until is None or since >= until:
            raise WorkbenchError("Choose a window that ends after it starts.")
        if isinstance(asked, messages.HistoryOverview):
            return history.overview(since, until)
        result = history.result(since, until)
        if not result.runs:
            raise WorkbenchError("No request was recorded in that window.")
        if isinstance(asked, messages.OpenHistory):
            return page_view(result)
        return {"data": as_base64_file(result, asked.suffix)}

    def _basis(self, history: History, summary: Summary) -> str:
        """An earlier server in the same folder may have been simulated, though this one is not."""
        if summary.session not in self._bases:
            moment = history.overview(summary.at - 0.001, summary.at + 0.001, buckets=1)
            self._bases[summary.session] = moment["basis"]
        return self._bases[summary.session]

    def _list(self, history: History, found: list[Summary]) -> dict[str, Any]:
        rows = []
        for summary in found[:MAX_ROWS]:
            self._rows[row := f"{summary.session}/{summary.serial}"] = summary
            self._rows.move_to_end(row)
            shown = summary.view() | {"row": row, "basis": self._basis(history, summary)}
            rows.append({name: shown[name] for name in _SHOWN})
        while len(self._rows) > _KEPT_ROWS:
            self._rows.popitem(last=False)
        return {"rows": rows, "is_whole": len(found) <= MAX_ROWS}


def _view_around(result: Result, summary: Summary) -> dict[str, Any]:
    """The view, with the request that its replay should mark."""
    view = page_view(result)
    for number, run in enumerate(result.notable):
        if any((each.serial, each.id) == (summary.serial, summary.id) for each in run.everyone):
            view["focus"] = {"run": number, "serial": summary.serial}
            explanation = result.explain(summary.serial).view()
            view["runs"][number]["explanations"][summary.serial] = explanation
    return view
