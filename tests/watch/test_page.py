import http.client
import io
import os
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import viser
from PIL import Image
from scipy import ndimage

import spaniel
from spaniel.api.replay import read_timeline
from spaniel.formats.log import LogWriter, read_log
from spaniel.formats.messages import End, Note, Start
from spaniel.view.replay import Replay

_MARKUP = "<img src=x onerror=\"document.title='ran'\"></script>{1+1}"
_PANEL = 400


@pytest.fixture
def page():
    with spaniel.Page(speed=np.inf, port=0) as page:
        yield page


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [
            "--disable-background-networking",
            "--disable-component-update",
            "--enable-unsafe-swiftshader",
        ]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def tab(browser, request):
    """It must ask nothing of any other host. If SCREENSHOTS names a folder, its last look is kept there."""
    tab, asked = browser.new_page(viewport={"width": 1000, "height": 720}), []
    tab.set_default_timeout(120_000)
    tab.on("request", lambda one: asked.append(one.url))
    yield tab
    if folder := os.environ.get("SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{request.node.name}.png"))
    assert tab.title() != "ran"
    tab.close()
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) for url in asked)


def eventually(look):
    end = time.monotonic() + 120
    while not (seen := look()):
        assert time.monotonic() < end
        time.sleep(0.3)
    return seen


def spot(tab, is_colour, thickness=5):
    """The middle of the thickest patch of a colour in the scene, if there is one."""
    pixels = np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB")).astype(int)[:, :-_PANEL]
    depth = ndimage.distance_transform_edt(is_colour(*pixels.transpose(2, 0, 1)))
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return (int(column), int(row)) if depth.max() >= thickness else None


def pink(red, green, blue):
    return (red > 150) & (green < 0.5 * red) & (blue > 0.45 * red)


def yellow(red, green, blue):
    return (red > 150) & (green > 0.7 * red) & (blue < 0.5 * red)


def answer(page, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", page.server.get_port())
    connection.request("GET", path, headers={key.replace("_", "-"): value for key, value in headers.items()})
    return connection, connection.getresponse()


def upgrade(page, **headers):
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    handshake |= {
        "Sec_WebSocket_Key": "A" * 22 + "==",
        "Sec_WebSocket_Protocol": f"viser-v{viser.__version__}",
    }
    return answer(page, **handshake | headers)


def test_only_its_own_page_may_connect(page):
    policy = answer(page)[1].headers["Content-Security-Policy"]
    assert page.server.get_host() == "127.0.0.1" and "frame-ancestors 'none'" in policy
    assert upgrade(page, Origin=page.url)[1].status == 101
    other = f"other.test:{page.server.get_port()}"
    for _, response in (
        upgrade(page),
        upgrade(page, Origin="null"),
        upgrade(page, Origin="http://127.0.0.1:1"),
        upgrade(page, Origin="https://other.test"),
        upgrade(page, Origin=f"http://{other}", Host=other),
        answer(page, Host=other),
        answer(page, "/?playbackPath=data:,"),
    ):
        assert response.status == 403
    assert page.server.request_share_url() is None


def test_a_browser_that_reads_nothing_does_not_stall_the_mission(room, tmp_path, monkeypatch):
    with spaniel.Page(speed=np.inf, port=0) as page:
        connection, response = upgrade(page, Origin=page.url)
        monkeypatch.setattr(spaniel.Page, "watched", True)
        page.server.scene.add_point_cloud("/flood", np.zeros((2_000_000, 3)), (0, 0, 0))
        result = spaniel.run_mission(out=tmp_path / "run", page=page, time_limit=20, **room)
        response.close()
        connection.close()
    assert result["outcome"] == "time_limit"
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", page.server.get_port())) != 0


def test_a_click_discards_the_ball_and_stop_stops(tab, page, room, tmp_path):
    runs, steps, held = [], [], threading.Event()

    def pause_twice(event):
        """When the ball is chosen, and when the robot has gone on without it."""
        state = runs[0].mission.state
        steps.append(getattr(event, "step", None))
        chosen = state.target is not None and state.target.confirmed
        if (chosen and not held.is_set()) or (
            state.discards and steps[-10:] in (["search"] * 10, ["go home"] * 10)
        ):
            held.set()
            runs[0].steering.pause()

    with ThreadPoolExecutor() as pool:
        mission = pool.submit(
            spaniel.run_mission,
            out=tmp_path / "run",
            page=page,
            listeners=[pause_twice],
            on_start=runs.append,
            **room,
        )
        try:
            assert held.wait(120)
            tab.goto(page.url)
            tab.wait_for_selector("#step:text('paused')")
            eventually(lambda: spot(tab, yellow))
            tab.mouse.click(*eventually(lambda: spot(tab, pink)))
            tab.wait_for_selector("text=Discarded a ball")
            tab.get_by_role("button", name="Move drop-off").click()
            tab.wait_for_selector("text=Click the floor")
            tab.mouse.click((1000 - 388) / 2, 360)
            tab.wait_for_selector("text=Moved the drop-off")
            tab.get_by_role("button", name="Resume").click()
            tab.wait_for_selector("text=Paused >> nth=1")
            tab.get_by_role("button", name="Stop").click()
            result = mission.result(120)
        finally:
            runs[0].steering.stop("the test failed")
    tab.wait_for_selector("#step:text('stopped')")
    assert (result["outcome"], result["failures"][0]["cause"]) == ("stopped", "discarded")
    assert runs[0].mission.state.target is None and runs[0].mission.state.load is None
    assert np.linalg.norm(runs[0].mission.orders.drop_off - (1.5, 0)) > 0.5


def test_a_click_on_a_spine_chooses_the_book(tab, page, tmp_path):
    def red(red, green, blue):
        return (red > 110) & (green < 0.45 * red) & (blue < 0.45 * red)

    tab.goto(page.url)
    eventually(lambda: page.watched)
    with ThreadPoolExecutor() as pool:
        episode = pool.submit(spaniel.shelf, books=6, segmenter="network", out=tmp_path / "run", page=page)
        try:
            tab.wait_for_selector("text=Click a book")
            tab.mouse.click(*eventually(lambda: spot(tab, red)))
            result = episode.result(120)
        finally:
            page.on_book(0)
    tab.wait_for_selector("#step:text('retrieved')")
    assert result["retrieved"] and "target: red" not in (tmp_path / "run/settings.yaml").read_text()
    assert any(book.target for book in read_timeline(tmp_path / "run").last.shelf.books)


@pytest.fixture
def marked_up(stored, tmp_path):
    """The stored run, with markup wherever a user's text can be."""
    logged = list(read_log(stored / "log.mcap"))
    for message in logged:
        if isinstance(message, Start):
            message.title = _MARKUP
        elif isinstance(message, Note):
            message.text += _MARKUP
        elif isinstance(message, End):
            message.failures[0].label = message.failures[0].detail = _MARKUP
    LogWriter(tmp_path / "log.mcap", logged).close()
    return tmp_path


def test_the_replay_jumps_to_a_failure(tab, marked_up):
    timeline = read_timeline(marked_up)
    replay, failure = Replay(timeline, 0), min(timeline.last.end.failures, key=lambda one: one.time)
    threading.Thread(target=replay.serve).start()
    try:
        tab.goto(replay.server.url)
        tab.wait_for_selector("#step:text('stopped')")
        assert tab.get_by_text(_MARKUP).count() >= 4
        tab.get_by_role("button", name=failure.cause).click()
        tab.wait_for_selector("#step:text('stopped')", state="detached")
        assert tab.get_by_text("Delivered a").count() == 0
        eventually(lambda: spot(tab, yellow))
    finally:
        replay.closing.set()
        replay.server.stop()


def test_the_html_file_plays_by_itself(tab, marked_up, command):
    assert command("view", marked_up, "--html", "run.html")[0] == 0
    tab.goto((marked_up / "run.html").as_uri())
    tab.locator("[data-t]", has_text="not fetched").click()
    tab.wait_for_selector("#details >> text=Picked up a >> nth=1")
    assert tab.get_by_text(_MARKUP).count() >= 4
    eventually(lambda: spot(tab, yellow))
