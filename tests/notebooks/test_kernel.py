"""The engine inside a real kernel: its event loop, its interrupts and its memory of outputs."""

import pytest

# The print is what brings the interrupt, and by then the cell is well into its last statement.
SOON = "threading.Timer(0.15, lambda: print('now', flush=True)).start()\n"
BOOK = "engine.speak(TEXT * 200)"
WAITS = {
    "iterating": "speech = engine.speak(endless())\nfor chunk in speech: pass",
    "result": "speech = engine.speak(endless())\nspeech.result()",
    "the loop's body": f"speech = {BOOK}\nfor chunk in speech: time.sleep(60)",
    "await": "speech = engine.speak(endless())\nawait speech",
    "async for": "speech = engine.speak(endless())\nasync for chunk in speech: pass",
    "the async body": f"speech = {BOOK}\nasync for chunk in speech: await asyncio.sleep(60)",
    "a blocking async body": f"speech = {BOOK}\nasync for chunk in speech: time.sleep(0.1)",
    "display": "speech = engine.speak(iter(lambda: time.sleep(0.02) or ' ', None))\nspeech",
    "play": f"speech = {BOOK}\nview.play(speech)",
}
STILL_WORKS = """
wait_until(lambda: engine.snapshot().active == 0, 5)
assert_empty(engine)
assert (await engine.speak(TEXT)).duration_s > 1
"""


def sent(messages, kind):
    """What views were sent, each with its buffers."""
    return [
        (content, each["buffers"])
        for each in messages
        if each["msg_type"] == "comm_msg"
        and (content := each["content"]["data"].get("content", {})).get("type") == kind
    ]


def test_sync_calls_and_await_agree_inside_the_event_loop(kernel):
    kernel.run("""
async def pieces():
    for word in TEXT.split(" "):
        await asyncio.sleep(0)
        yield word + " "

assert asyncio.get_running_loop().is_running()
whole = engine.speak(TEXT, seed=1).result().samples
for audio in (
    await engine.speak(TEXT, seed=1),
    await engine.speak(pieces(), seed=1),
    engine.speak(pieces(), seed=1).result(),
):
    assert len(whole) and (audio.samples == whole).all()
assert workbench.bench(engine, workbench.Load(requests=2)).figures["failed"] == 0
""")


@pytest.mark.parametrize("wait", WAITS)
def test_an_interrupt_aborts_the_cells_request(kernel, wait):
    if wait == "play":
        kernel.run("view = engine.view()")
    messages = kernel.run(SOON + WAITS[wait], interrupt=True)
    kernel.run(f"assert speech.finish_reason == 'aborted', speech\n{STILL_WORKS}")
    assert len(sent(messages, "stopped")) == (wait == "play")


def test_an_interrupt_reaches_a_view_that_plays_in_a_thread(kernel):
    kernel.run("view, speech = engine.view(), engine.speak(endless())")
    kernel.run(f"{SOON}await asyncio.to_thread(view.play, speech)", interrupt=True)
    kernel.run(f"assert speech.finish_reason == 'aborted', speech\n{STILL_WORKS}")


def test_an_interrupt_takes_what_the_cell_reads_and_spares_the_rest(kernel):
    kernel.run(f"read, other, heard = {BOOK}, {BOOK}, engine.speak(endless())")
    kernel.run("task = asyncio.ensure_future(heard)")
    kernel.run(f"{SOON}for chunk in read: await asyncio.sleep(0.1)", interrupt=True)
    kernel.run("""
assert [each.finish_reason for each in (read, other, heard)] == ["aborted", None, None]
engine.close()
await asyncio.gather(task, return_exceptions=True)
""")


@pytest.mark.slow
def test_an_interrupt_ends_a_lab_run_and_does_not_keep_its_engine(kernel):
    load = "workbench.Load(requests=500, rate=50, tokens_per_s=50)"
    kernel.run(f"{SOON}workbench.bench(engine, {load})", interrupt=True)
    kernel.run(STILL_WORKS + "del engine\nwait_until(lambda: not our_threads(), 5)")


@pytest.mark.slow
def test_running_a_cell_again_leaks_no_thread_or_model(kernel):
    cell = """
engine = workbench.Engine("toy", device="cpu")
loaded_runner(engine).weight = weight = threading.Event()
weights.add(weight)
display(engine.view(), engine.view())
"""
    endings = [
        "engine.speak(TEXT)",
        BOOK,  # it is still running when it has been shown
        "engine.view()",
        "[speech := engine.speak(TEXT), speech.result()]",
        f"{SOON}engine.speak(endless()).result()",
        "engine.speak(TEXT)",
    ]
    kernel.run("import gc\ngc.disable()\nweights = weakref.WeakSet()")
    for ending in endings:
        kernel.run(cell + ending, interrupt=SOON in ending)
    kernel.run("""
try:
    wait_until(lambda: our_threads() == ["workbench-engine", "workbench-view"], 5)
    wait_until(lambda: list(weights) == [weight], 5)
finally:
    gc.enable()
""")


@pytest.mark.slow
def test_a_real_models_memory_is_given_back_at_each_rerun(kernel):
    cell = 'engine = workbench.Engine("piper", device="cpu")\nengine.view()\nengine.speak(TEXT)'
    note = "wait_until(lambda: len(our_threads()) == 2)\nsizes.append(Process().memory_info().rss)"
    kernel.run("from psutil import Process\nsizes = []")
    for _ in range(6):
        kernel.run(cell)
        kernel.run(note)
    kernel.run("assert sizes[-1] - sizes[1] < 100 << 20, sizes  # four models' weights are more")


def test_a_view_moves_while_a_cell_blocks_and_is_quiet_when_idle(kernel):
    kernel.run("view = engine.view()")
    messages = kernel.run('speech = engine.speak(iter(["Hello ", "there."]))\nview.play(speech)')
    frames = [frame for frame, _ in sent(messages, "frame")]
    [(started, _)] = sent(messages, "started")
    assert len(frames) >= 5
    assert started["serial"] in {e.get("serial") for frame in frames for e in frame["events"]}
    assert "".join(each["text"] for each, _ in sent(messages, "text")) == "Hello there."
    num_bytes = sum(len(pcm) for _, [pcm] in sent(messages, "audio"))
    kernel.run(f"assert 2 * len(speech.result().samples) == {num_bytes}\ntime.sleep(1)")
    assert not sent(kernel.run("time.sleep(0.4)"), "frame")
    assert sent(kernel.run("engine.speak('Hi.').result(); time.sleep(0.2)"), "frame")


def test_plotly_is_sent_once_and_is_in_no_widgets_state(kernel):
    kernel.run("engine.view().close()")
    messages = kernel.run("engine.view()")
    sizes = [len(str(each["content"])) for each in messages if each["msg_type"] == "comm_open"]
    assert 10_000 < max(sizes) < 300_000
    assert not sent(messages, "plotly")


@pytest.mark.slow
def test_a_result_shows_a_table_and_a_figure(kernel):
    table, figure = kernel.show("workbench.bench(engine, workbench.Load(requests=3))")
    assert "<td>Smooth streams</td>" in table["text/html"]
    assert len(figure["application/vnd.plotly.v1+json"]["data"][0]["y"]) == 3
    assert len(str(figure)) < 100_000
