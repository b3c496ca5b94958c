"""Keeps the history's database within its age and its size."""

import sqlite3

KEPT_S = 7 * 24 * 3600.0
ORDINARY_STEPS_KEPT_S = 3600.0  # those that are near no trouble
_LOG_BYTES = 1 << 20  # left for SQLite's write-ahead log
_FULL = 0.9
_STEPS_SHARE = 0.25  # while steps take more of the space than this, they go before summaries do
_BATCH = 0.01  # of the size, deleted at a time
_REQUEST_BYTES = 500


def delete_expired(db: sqlite3.Connection, now: float) -> None:
    db.execute("DELETE FROM requests WHERE at < ?", [now - KEPT_S])
    for is_kept, kept_s in enumerate((ORDINARY_STEPS_KEPT_S, KEPT_S)):
        db.execute("DELETE FROM blocks WHERE is_kept = ? AND at < ?", [is_kept, now - kept_s])
    db.execute("DELETE FROM sessions WHERE seen < ?", [now - 2 * KEPT_S])


def shrink(db: sqlite3.Connection, max_bytes: int) -> None:
    """The oldest go first: ordinary steps, then steps beyond their share, then summaries."""
    batch_bytes = _BATCH * max_bytes
    while _used_bytes(db) > _FULL * max_bytes - _LOG_BYTES:
        with db:
            has_deleted = (
                _delete_blocks(db, False, batch_bytes)
                or (
                    _block_bytes(db) > _STEPS_SHARE * max_bytes
                    and _delete_blocks(db, True, batch_bytes)
                )
                or _delete_requests(db, int(batch_bytes / _REQUEST_BYTES))
                or _delete_blocks(db, True, batch_bytes)
            )
        if not has_deleted:
            break
    if _pages(db, "page_count") * _pages(db, "page_size") > max_bytes - _LOG_BYTES:
        db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")


def _pages(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _used_bytes(db: sqlite3.Connection) -> int:
    return (_pages(db, "page_count") - _pages(db, "freelist_count")) * _pages(db, "page_size")


def _block_bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT total(length(data)) FROM blocks").fetchone()[0])


def _delete_blocks(db: sqlite3.Connection, is_kept: bool, num_bytes: float) -> bool:
    """Those of the last minutes stay, since a request near them may yet have trouble."""
    rows = []
    for row, size in db.execute(
        "SELECT rowid, length(data) FROM blocks WHERE is_kept = ?1 AND "
        "(?1 OR at < (SELECT max(at) FROM blocks WHERE is_kept = 0) - 60) ORDER BY at",
        [is_kept],
    ):
        rows.append((row,))
        if (num_bytes := num_bytes - size) <= 0:
            break
    db.executemany("DELETE FROM blocks WHERE rowid = ?", rows)
    return bool(rows)


def _delete_requests(db: sqlite3.Connection, count: int) -> bool:
    oldest = "SELECT rowid FROM requests ORDER BY at LIMIT ?"
    return db.execute(f"DELETE FROM requests WHERE rowid IN ({oldest})", [count]).rowcount > 0
