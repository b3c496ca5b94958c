"""Downloads, by the real huggingface_hub from a fake hub."""

import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import psutil
import pytest
from huggingface_hub import constants

from tests.helpers import need, wait_until
from workbench.cancellation import WorkCancelled, cancelled_when
from workbench.errors import FaultError, WorkbenchError
from workbench.models.catalog import find_entry
from workbench.models.loading import hub
from workbench.models.loading.model_files import FileList, ModelFiles

REPO, CONFIG, WEIGHTS = "someone/model", "config.json", "model.safetensors"
FILES = FileList((CONFIG,), (WEIGHTS,), ("extra.json",))
LARGE = random.Random(0).randbytes(1_000_000)
FETCH = "import sys; from workbench.models.loading import hub; print(hub.fetch(*sys.argv[1:]))"
slow = pytest.mark.slow
both_backends = pytest.mark.parametrize(
    "uses_xet", [pytest.param(True, id="xet"), pytest.param(False, id="http", marks=slow)]
)


def version(number):
    return {CONFIG: b"config %d" % number, WEIGHTS: b"weights %d" % number}


def download():
    """As a new process would."""
    locate = ModelFiles(REPO, FILES).download()
    return {name: locate(name).read_bytes() for name in (CONFIG, WEIGHTS)}


def partial_files():
    return [*Path(constants.HF_HUB_CACHE).rglob("*.incomplete")]


def workers():
    return [p for p in psutil.Process().children(True) if "hub_worker" in " ".join(p.cmdline())]


def test_a_429_is_retried(fake_hub):
    fake_hub.publish(REPO, version(1))
    fake_hub.refusals = [429, 429]  # the client's first retry does not wait
    assert hub.fetch(REPO, CONFIG).read_bytes() == b"config 1"


@slow
@both_backends
def test_a_429_is_retried_after_the_first_request(fake_hub, uses_xet):
    fake_hub.publish(REPO, {WEIGHTS: LARGE})
    fake_hub.uses_xet, fake_hub.refusals = uses_xet, [None, 429]
    assert hub.fetch(REPO, WEIGHTS).read_bytes() == LARGE
    assert not fake_hub.refusals


@slow
def test_a_429_is_retried_in_a_listing(fake_hub):
    fake_hub.publish(REPO, version(1))
    fake_hub.refusals = [429]
    assert hub.list_files(REPO) == [CONFIG, WEIGHTS]


@slow
def test_a_hub_that_keeps_refusing_is_named_and_is_not_taken_for_a_missing_file(fake_hub):
    fake_hub.publish(REPO, version(1))
    fake_hub.refusals = [429] * 100
    with pytest.raises(FaultError, match="limiting this machine's requests"):
        download()


@slow
def test_no_network_and_no_cache_is_blamed_on_the_connection(fake_hub):
    fake_hub.close()
    with pytest.raises(FaultError, match=r"config\.json from someone/model.*the connection"):
        download()


def test_offline_mode_is_named(fake_hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FaultError, match="HF_HUB_OFFLINE"):
        download()
    assert not fake_hub.requests


@slow
def test_a_gated_repo_says_how_to_get_access_and_a_token_gets_it(fake_hub, monkeypatch):
    fake_hub.publish(repo := "someone/qwen-tuned", {CONFIG: {"model_type": "qwen3_tts"}})
    fake_hub.gated.add(repo)
    with pytest.raises(WorkbenchError, match=rf"{repo} is gated.*HF_TOKEN") as caught:
        find_entry(repo)
    assert "disk" not in str(caught.value)
    monkeypatch.setenv("HF_TOKEN", "hf_anything")
    assert find_entry(repo).name == "qwen3-tts"


@slow
def test_a_missing_repo_is_told_from_a_missing_file(fake_hub):
    with pytest.raises(WorkbenchError, match="has no repo someone/model"):
        download()
    with pytest.raises(WorkbenchError, match="Unknown model"):
        find_entry(REPO)
    fake_hub.publish(REPO, {CONFIG: b"config"})
    with pytest.raises(WorkbenchError, match=r"has no model\.safetensors\.$"):
        download()


def test_a_repo_that_moves_between_two_files_gives_one_revision_and_it_stays(fake_hub):
    fake_hub.publish(REPO, version(1))
    fake_hub.before_sending = lambda _: fake_hub.publish(REPO, version(2))
    assert download() == version(1)
    huggingface_hub.hf_hub_download(REPO, CONFIG)  # another program's newer, partial snapshot
    fake_hub.requests.clear()
    assert download() == version(1)
    assert not fake_hub.requests


@slow
def test_shards_and_later_files_come_from_the_models_revision(fake_hub):
    def sharded(number):
        index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
        names = (CONFIG, "1.safetensors", "2.safetensors", "voices/a.bin")
        return {f"{WEIGHTS}.index.json": index} | {n: f"{n} {number}".encode() for n in names}

    fake_hub.publish(REPO, sharded(1))
    fake_hub.before_sending = lambda _: fake_hub.publish(REPO, sharded(2))
    assert ModelFiles(REPO, FILES).download()("2.safetensors").read_text() == "2.safetensors 1"
    assert ModelFiles(REPO, FILES).locate("voices/a.bin").read_text() == "voices/a.bin 1"
    fake_hub.requests.clear()
    ModelFiles(REPO, FILES).download()
    assert not fake_hub.requests


@slow
def test_a_revision_that_the_hub_has_dropped_is_replaced_whole(fake_hub):
    old = fake_hub.publish(REPO, version(1))
    hub.fetch(REPO, CONFIG)
    fake_hub.publish(REPO, version(2))
    del fake_hub.commits[REPO][old]
    assert download() == version(2)


def test_a_newer_whole_download_is_taken_up(fake_hub):
    for number in (1, 2):
        fake_hub.publish(REPO, version(number))
        for name in version(number):
            huggingface_hub.hf_hub_download(REPO, name)
        assert download() == version(number)


@pytest.mark.parametrize("is_online", [False, pytest.param(True, marks=slow)])
def test_a_cache_of_mixed_revisions_works_offline_and_is_mended_online(fake_hub, is_online, caplog):
    for number, name in enumerate([CONFIG, WEIGHTS], 1):
        fake_hub.publish(REPO, version(number))
        huggingface_hub.hf_hub_download(REPO, name)
    if is_online:
        assert download() == version(2)
        assert fake_hub.sent.count(WEIGHTS) == 1
    else:
        fake_hub.close()
        assert download() == {CONFIG: b"config 1", WEIGHTS: b"weights 2"}
    assert ("several revisions" in caplog.text) != is_online


def test_an_optional_file_is_not_waited_for_with_no_network(fake_hub):
    fake_hub.publish(REPO, version(1))
    for name in version(1):
        huggingface_hub.hf_hub_download(REPO, name)
    fake_hub.close()
    with pytest.raises(WorkbenchError, match=r"has no extra\.json"):
        ModelFiles(REPO, FILES).locate("extra.json")


@contextmanager
def stalled(fake_hub, uses_xet):
    fake_hub.publish(REPO, {WEIGHTS: LARGE, CONFIG: b"config"})
    fake_hub.uses_xet = uses_xet
    fake_hub.stalled.add(WEIGHTS)
    try:
        yield lambda: wait_until(lambda: fake_hub.sending[WEIGHTS] and partial_files())
    finally:
        fake_hub.stalled.clear()


def fetch_until(has_gone):
    with cancelled_when(has_gone.is_set):
        return hub.fetch(REPO, WEIGHTS)


@both_backends
def test_a_cancelled_download_stops_though_it_is_stalled_and_leaves_nothing(fake_hub, uses_xet):
    has_gone = threading.Event()
    with ThreadPoolExecutor() as pool, stalled(fake_hub, uses_xet) as wait_for_stall:
        fetching = pool.submit(fetch_until, has_gone)
        wait_for_stall()
        has_gone.set()
        assert isinstance(fetching.exception(30), WorkCancelled)
        wait_until(lambda: not fake_hub.sending[WEIGHTS])
        assert (partial_files(), workers(), fake_hub.sent) == ([], [], [])
    assert any("/xet/" in path for _, path in fake_hub.requests) == uses_xet


@slow
def test_a_running_download_is_left_alone_by_another(fake_hub):
    with ThreadPoolExecutor() as pool, stalled(fake_hub, False) as wait_for_stall:
        fetching = pool.submit(hub.fetch, REPO, WEIGHTS)
        before = wait_for_stall()
        hub.fetch(REPO, CONFIG)
        assert partial_files() == before
    assert fetching.result().read_bytes() == LARGE


@slow
@both_backends
def test_a_killed_program_leaves_no_download_behind(fake_hub, uses_xet):
    command = [sys.executable, "-c", FETCH, REPO, WEIGHTS]
    with (
        subprocess.Popen(command, start_new_session=True) as program,
        stalled(fake_hub, uses_xet) as wait_for_stall,
    ):
        wait_for_stall()
        os.killpg(program.pid, signal.SIGKILL)
        wait_until(lambda: not fake_hub.sending[WEIGHTS] and not partial_files())


@slow
def test_a_killed_worker_is_an_error_and_leaves_nothing(fake_hub):
    with ThreadPoolExecutor() as pool, stalled(fake_hub, False) as wait_for_stall:
        fetching = pool.submit(hub.fetch, REPO, WEIGHTS)
        wait_for_stall()
        workers()[0].kill()
        with pytest.raises(FaultError, match="died"):
            fetching.result(30)
        assert not partial_files()


def test_what_a_killed_download_left_goes_at_the_next_load(fake_hub):
    fake_hub.publish(REPO, version(1) | {"other.bin": LARGE})
    for name in version(1):
        huggingface_hub.hf_hub_download(REPO, name)
    code = f"import huggingface_hub as h; h.hf_hub_download({REPO!r}, 'other.bin')"
    fake_hub.stalled.add("other.bin")
    with subprocess.Popen([sys.executable, "-c", code]) as program:
        wait_until(partial_files)
        program.kill()
    assert partial_files()
    download()
    assert not partial_files()


def test_a_read_only_cache_serves_its_files_and_the_rest_go_elsewhere(fake_hub, tmp_path):
    """Root can write anywhere, unless it is in a user namespace that maps no user."""
    as_user = ["unshare", "--user"] if os.geteuid() == 0 else []
    need(subprocess.run([*as_user, "true"]).returncode == 0, "user namespaces")
    fake_hub.publish(REPO, version(1))
    config = Path(huggingface_hub.hf_hub_download(REPO, CONFIG))
    fake_hub.publish(REPO, version(2))
    fake_hub.uses_xet = True
    code = (
        "from workbench.models.loading.model_files import FileList, ModelFiles\n"
        f"locate = ModelFiles({REPO!r}, {FILES!r}).download()\n"
        f"print(locate({CONFIG!r}), locate({WEIGHTS!r}), sep='\\n')"
    )
    top = Path(constants.HF_HUB_CACHE).parent  # Xet's own cache is in it too
    command, variables = [*as_user, sys.executable, "-c", code], {"XDG_DATA_HOME": str(tmp_path)}
    subprocess.run(["chmod", "-R", "a-w", top], check=True)
    try:
        first = subprocess.check_output(command, env=os.environ | variables, text=True)
        fake_hub.close()
        assert subprocess.check_output(command, env=os.environ | variables, text=True) == first
    finally:
        subprocess.run(["chmod", "-R", "u+w", top], check=True)
    preloaded, added = map(Path, first.splitlines())
    assert preloaded == config
    assert not added.is_relative_to(top)
    assert added.read_bytes() == b"weights 1"


@slow
@both_backends
def test_a_full_disk_is_blamed_on_the_disk(fake_hub, uses_xet):
    fake_hub.publish(REPO, {WEIGHTS: LARGE})
    fake_hub.uses_xet = uses_xet
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (500_000, 500_000)); "
    command = [sys.executable, "-c", limit + FETCH, REPO, WEIGHTS]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert "the cache cannot be written" in log.splitlines()[-1]
    assert not partial_files()


@slow
def test_progress_is_drawn_once_for_each_byte(fake_hub, monkeypatch):
    def record(bar):
        drawn.append((bar.desc, bar.n, bar.total))

    drawn, bar = [], hub.hub_download.tqdm
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(bar, "__exit__", lambda self, *_: record(self))
    fake_hub.publish(REPO, {WEIGHTS: LARGE})
    fake_hub.uses_xet = True
    assert hub.fetch(REPO, WEIGHTS).read_bytes() == LARGE
    assert drawn == [(WEIGHTS, pytest.approx(len(LARGE), rel=0.001), len(LARGE))]
