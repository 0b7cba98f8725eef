"""Opens the page in headless Chromium."""

import shutil

import pytest
from snapshot_maker import MIB, Recording, fragmenting, frame, save, training

MARKUP = "</title></style><script>document.title='ran'</script><img src=x>&amp;`\"'"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.set_window_size(1200, 900)
        yield chrome


@pytest.fixture
def report(snug, browser, tmp_path):
    """Opens the job's report, checks what holds for every page, and returns the terminal's text."""

    def report(job, *arguments):
        page = tmp_path / "report.html"
        done = snug("report", save(tmp_path / "job.pickle", job.snapshot()), "-o", page, *arguments)
        browser.get(page.as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
        assert page.stat().st_size < MIB
        return done.stdout

    return report


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    return [" ".join(element.text.split()) for element in find(browser, selector)]


def test_the_page_shows_each_allocator_and_what_was_live(report, browser):
    terminal = report(fragmenting(), "--card", "1GiB")
    assert "train.py:12 in forward" in terminal
    assert texts(browser, ".tile b") == ["800.00 MiB"] * 3 + ["1.27 GiB"]
    assert texts(browser, ".tile .fails") == ["1.00 GiB: short by 276.00 MiB"]
    assert texts(browser, ".peak tr")[1:] == [
        "train.py:12 in forward 1 700.00 MiB 87.5%",
        "model.py:7 in weights 1 100.00 MiB 12.5%",
    ]

    (live,), (default,) = find(browser, "path.live"), find(browser, "path.default")
    floor = live.rect["y"] + live.rect["height"]
    assert (floor - default.rect["y"]) / live.rect["height"] == pytest.approx(13 / 8, rel=0.02)

    def width(paint):
        return sum(r.rect["width"] for r in find(browser, f"figure:last-of-type rect.{paint}"))

    assert width("c0") / width("c1") == pytest.approx(7, rel=0.02)
    assert width("unused") / width("c1") == pytest.approx(5, rel=0.02)


def test_a_leak_is_traced_to_its_line_on_a_page_of_bounded_size(report, browser):
    terminal = report(training(4000, 2 * MIB), "--allocator", "snug")
    assert "grows by 2.00 MiB per optimizer step" in terminal
    assert "looks like a leak" in texts(browser, ".growth p")[0]
    assert [row.split()[0] for row in texts(browser, ".growth tr")[1:]] == ["train.py:40"]
    heights = [bar.rect["height"] for bar in find(browser, "rect.kept")[::20]]
    assert heights == sorted(set(heights))


def test_a_state_without_history_and_with_markup_for_names(report, browser):
    job = Recording()
    job.alloc(8 * MIB, frame(MARKUP, 1, MARKUP), frame("outer.py", 9, "\x1b[2J\ud800"))
    job.forget_history()
    terminal = report(job, "--allocator", "snug")
    assert "There is no history" in terminal
    assert texts(browser, ".pools tr")[1] == "default 8.00 MiB 8.00 MiB 0 B 0 B"
    assert texts(browser, "figcaption b") == ["As recorded"]
    assert not find(browser, ".timeline, script, img")

    assert texts(browser, "pre") == [""]
    find(browser, "summary")[0].click()
    assert texts(browser, "pre") == [rf"{MARKUP}:1 in {MARKUP} outer.py:9 in \x1b[2J\ud800"]


def test_a_request_beyond_any_card_is_shown_but_not_replayed(report, browser):
    job = fragmenting()
    job.event("oom", size=1 << 55, device_free=0, frames=[frame("attention.py", 30)])
    assert "far more than any card" in report(job, "--card", "1GiB")
    assert texts(browser, ".peak tr")[1].startswith("attention.py:30 in f (the failed request)")


def test_an_empty_snapshot(report, browser):
    assert "holds no memory" in report(Recording())
    assert "holds no memory" in texts(browser, "footer")[0]


def test_the_snapshot_is_never_overwritten(snug, tmp_path):
    path = save(tmp_path / "job.pickle", fragmenting().snapshot())
    assert "the snapshot itself" in snug("report", path, "-o", path, status=1).stderr
    assert "no folder" in snug("report", path, "-o", tmp_path / "a" / "b.html", status=1).stderr
