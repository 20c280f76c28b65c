import re
import runpy
import signal
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest

from crowd import draw_site, everywhere, groups, people_of, table
from reidbridge import Embedder
from reidbridge.people.review.server import listen, server_for
from reidbridge.people.review.session import Session
from reidbridge.people.scoring import RankOne
from support import ROOT, USL, finish, refuses, start, succeeds, train

MARKUP = "<img src=x onerror=alert(1)>"


def answer_truly(session, truth, count):
    for _ in range(count):
        if session.question is None:
            return
        track, candidates, _ = session.question
        keys = [session.tracks[at].key for at in (track, *candidates)]
        assert all(session.known.relation(keys[0], key) is None for key in keys[1:])
        assert 0 < len(candidates) <= 8
        session.answer(
            [at for at in candidates if truth[session.tracks[at].track] == truth[keys[0][2]]]
        )


@pytest.fixture
def serve(guide):
    servers = []

    def serve():
        with listen(0) as listener:
            server, address = server_for(Session(Path("site"), Embedder(guide)), listener)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return address

    serve.stop = lambda: servers.pop().shutdown()
    yield serve
    while servers:
        serve.stop()


def status(address, path=None, method="GET", body=None, **headers):
    url = urlsplit(address)
    connection = HTTPConnection(url.hostname, url.port)
    connection.request(method, path or url.path, body, headers)
    return connection.getresponse().status


def test_answers_mend_the_people_and_nothing_implied_is_asked(guide):
    truth = draw_site("site", everywhere(12), noise=45)
    session = Session(Path("site"), Embedder(guide))
    assert groups(people_of("site")) != groups(truth)
    answer_truly(session, truth, 200)
    assert session.question is None
    succeeds("link", guide, "site")
    assert groups(people_of("site")) == groups(truth)
    assert re.search(r"Missed links found: [1-9]", session.gains())


def test_a_track_whose_match_is_known_waits_for_those_in_doubt(guide):
    truth = draw_site("site", everywhere(30, ("door", "hall")), noise=45)
    session, found = Session(Path("site"), Embedder(guide)), set()
    for _ in range(20):
        track, _, purpose = session.question
        assert purpose == "score" or track not in found
        answer_truly(session, truth, 1)
        found = {*session.linker.places(session.known, True).ravel()}
    assert len(found) > 20


def test_the_simulation_reports(guide, monkeypatch, capsys):
    draw_site("site", everywhere(12), noise=45)
    monkeypatch.setattr("sys.argv", ["", str(guide), "site", "--questions", "0", "5"])
    runpy.run_path(ROOT / "tools/benchmarks/people.py", run_name="__main__")
    before, after = map(float, re.findall(r"IDF1 ([\d.]+)", capsys.readouterr().out))
    assert before < after


@pytest.mark.parametrize(("right", "wrong"), [(0, 7), (21, 19), (9, 0)])
def test_the_interval_is_the_exact_binomial_one_and_widens_by_the_unjudged(right, wrong):
    def exact(count):
        return [100 * end for end in binomtest(count, right + wrong + 3).proportion_ci()]

    assert RankOne(right, wrong + 3, 0).interval == pytest.approx(exact(right))
    assert RankOne(right, wrong, 3).interval == pytest.approx(
        [exact(right)[0], exact(right + 3)[1]]
    )


def test_the_report_and_export_give_what_the_random_questions_show(guide):
    truth = draw_site("site", everywhere(30), noise=40)
    keys = {"DATASETS.TARGETS": "site", "MODEL.GUIDE": guide, "MODEL.JOIN_GUIDE": False}
    run = train(USL, "run", keys)
    answer_truly(Session(Path("site"), Embedder(guide)), truth, 50)
    drawn = {row["track_a"] for row in table("site/answers.csv") if row["purpose"] == "score"}
    assert len(drawn) == 10
    succeeds("report", run)
    answer_truly(Session(Path("site"), Embedder(run)), truth, 10)  # its unjudged matches come first
    succeeds("report", run)
    page, rows = (run / "report.html").read_text(), table("site/crops.csv")
    drawn = {row["track_a"] for row in table("site/answers.csv") if row["purpose"] == "score"}
    people, cameras = np.array([*truth.values()]), np.array([row["camera"] for row in rows[::3]])
    for name, model in (("The guide", guide), ("This model", run)):
        means = Embedder(model)([f"site/{row['path']}" for row in rows]).reshape(90, 3, -1).mean(1)
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        best = np.where(cameras[:, None] == cameras, -2, means @ means.T).argmax(1)
        right = (people[best] == people)[[int(track) - 1 for track in drawn]]
        assert f"<b>{name}:</b> {100 * right.mean():.0f}% (" in page
    assert "Across cameras, 1% of strangers pass" in succeeds("export", run, "-o", "model.onnx")


def test_it_serves_only_its_own_page_and_crops_to_whoever_has_the_address(serve):
    draw_site("site", everywhere(4))
    address = serve()
    url = urlsplit(address)
    assert url.hostname == "127.0.0.1"
    assert status(address) == status(address, f"{url.path}crops/0/0") == 200
    for path in ("/", "/state", "/wrong/crops/0/0", f"{url.path[:-2]}/state"):
        assert status(address, path) == 403
    assert status(address, Host=f"elsewhere.example:{url.port}") == 403
    json = {"Content-Type": "application/json"}
    assert (
        status(address, f"{url.path}undo", "POST", "{}", Origin="http://elsewhere.example", **json)
        == 403
    )
    for path in ("crops/99/0", "crops/0/9", "crops.csv", "server.py", "../crops.csv"):
        assert status(address, url.path + path) == 404
    for body in ("[]", '{"tracks": [99]}', '{"tracks": "1"}', "{"):
        assert status(address, f"{url.path}answer", "POST", body, **json) == 400
    assert not Path("site/answers.csv").exists()


def test_the_command_prints_its_address_and_stops_when_asked(guide):
    draw_site("site", everywhere(4))
    with listen(0) as taken:
        assert "Cannot listen" in refuses("review", guide, "site", "--port", taken.getsockname()[1])
    process = start(
        ["review", str(guide), "site"], program=[Path(sys.executable).with_name("reidbridge")]
    )
    address = next(line for line in process.stdout if line.startswith("Open ")).split()[1]
    assert status(address) == 200
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 0


def opened(browser, address, width=1366):
    page = browser.new_page(viewport={"width": width, "height": 768})
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.goto(address)
    expect(page.locator("#gains")).to_contain_text("Answers")
    return page


def shown(page):
    return [card.get_attribute("data-track") for card in page.locator("#question .card").all()]


def last_answer():
    rows = table("site/answers.csv")
    return [row["answer"] for row in rows if row["question"] == rows[-1]["question"]]


@pytest.mark.browser
@pytest.mark.parametrize("width", [1366, 390])
@pytest.mark.parametrize("by_keys", [True, False])
def test_answering_undoing_and_correcting(browser, serve, guide, width, by_keys):
    draw_site("site", everywhere(12, ["door", MARKUP, "yard"]), noise=8)
    page = opened(browser, serve(), width)

    def do(key, selector, answers=None):
        page.keyboard.press(key) if by_keys else page.locator(selector).click()
        if answers is not None:
            expect(page.locator("#gains")).to_contain_text(f"Answers: {answers}.")

    first = shown(page)
    assert len(first) == 9
    assert MARKUP in page.locator("#question").inner_text()
    assert page.locator("[onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    do("Shift+Digit3", "#candidates .card:nth-child(3) input")
    do("1", "#candidates .card:nth-child(1) button", 1)
    assert last_answer() == ["same", "different", "same", *["different"] * 5]
    do("u", "#undo", 0)
    assert shown(page) == first
    do("0", "#none", 1)
    assert set(last_answer()) == {"different"}
    do("s", "#unsure", 2)
    assert set(last_answer()) == {"unsure"}
    do("u", "#undo", 1), do("u", "#undo", 0)

    do("p", "#open input")
    page.keyboard.type("2")
    do("Enter", "#open button")
    expect(page.locator("#own .card")).to_have_count(3)
    do("3", "#own .card:nth-child(3) input"), do("t", "#take-out", 1)
    expect(page.locator("#own .card")).to_have_count(2)
    page.fill("#join input", "5")
    do("Enter", "#join button", 2)
    expect(page.locator("#own .card")).to_have_count(5)
    do("Escape", "#back")
    expect(page.locator("#question")).to_be_visible()
    succeeds("link", guide, "site")
    people = people_of("site")
    assert people["2"] == people["14"] == people["5"] == people["29"] != people["26"]


@pytest.mark.browser
def test_two_tabs_a_restart_one_camera_and_the_end(browser, serve):
    draw_site("site", everywhere(3, ["door"]))
    address = serve()
    one, other = opened(browser, address), opened(browser, address)
    one.keyboard.press("0")
    expect(one.locator("#gains")).to_contain_text("Answers: 1.")
    other.keyboard.press("1")
    expect(other.locator("#notice")).to_contain_text("not saved")
    assert shown(other) == shown(one)
    serve.stop()
    one.keyboard.press("0")
    expect(one.locator("#notice")).to_contain_text("has stopped")
    page = opened(browser, serve())
    assert shown(page) == shown(one)
    page.keyboard.press("0")
    expect(page.locator("#done")).to_be_visible()
    assert [row["answer"] for row in table("site/answers.csv")] == ["different"] * 3
    page.keyboard.press("u")
    expect(page.locator("#question")).to_be_visible()
