"""The page, in Chromium. Any error in its console, any dialog and any request fails a test."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import (
    MEMTALLY,
    MIB,
    ROOT,
    build,
    folded,
    folded_total,
    largest,
    output,
    record,
    report,
    run_recorded,
    scenario,
)
from output_harness import (
    ANNOTATED,
    AWKWARD,
    AWKWARD_FILE_SHOWN,
    AWKWARD_SHOWN,
    captured,
    sampled,
    with_heaps,
)
from playwright.sync_api import expect, sync_playwright
from spans import phases

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab = browser.new_page(viewport={"width": 1400, "height": 1200}, offline=True)
        tab.faults = []
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda message: tab.faults.append(message.text))
        tab.on("dialog", lambda dialog: (tab.faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.is_navigation_request() or tab.faults.append(request.url))
        yield tab
        browser.close()


@pytest.fixture
def show(tab):
    def show(*arguments, command="report"):
        output(MEMTALLY, command, *arguments, "--html", "page.html")
        tab.goto(Path("page.html").resolve().as_uri())
        tab.wait_for_selector("main[aria-busy=false]")
        return tab

    tab.faults.clear()
    tab.emulate_media(color_scheme="light")
    yield show
    assert tab.faults == []


def choose(page, name, role="tab"):
    page.get_by_role(role, name=re.compile(rf"^{name}(?![-a-z]| [a-z])")).click()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def frame(page, name):
    return page.locator(".frame", has_text=name).first


def column(page, title):
    index = page.locator("th").all_text_contents().index(title)
    return page.locator(f"td:nth-child({index + 1})").all_text_contents()


def root_total(page):
    numbers = re.findall(r"\d[\d,]*(?= bytes|, 100%)", page.locator(".status").text_content())
    return int(numbers[0].replace(",", ""))


def test_it_leads_with_figures_and_findings(show):
    page = show(captured("train"))
    expect(page.locator("h1")).to_have_text(f"{ANNOTATED} train")
    expect(page.locator(".tiles")).to_contain_text("1.00 MiB a step")
    expect(page.locator("#picker option")).to_contain_text(["annotated", "heap buffers", "heap simulated:0"])
    assert "~" not in page.locator("main").text_content()
    [finding] = [each for each in report(captured("train"))["findings"] if each["id"] == "growth"]
    page.locator(".findings li", has_text=finding["evidence"]).get_by_role("button").click()
    expect(page.get_by_role("tab", name="growth", exact=True)).to_have_attribute("aria-selected", "true")
    expect(frame(page, "keep_history")).to_be_visible()


def test_growth_is_red_only_if_it_is_a_finding(show):
    expect(show(captured("train")).locator(".figure.bad")).to_have_count(1)
    process = record(*scenario("patterns", "small_leak", 256))
    assert 0 < sum(each["bytes"] for each in process["growth"]) < MIB
    page = show("run.db")
    expect(page.locator(".tiles")).to_contain_text("too little for a finding")
    expect(page.locator(".figure.bad")).to_have_count(0)
    expect(page.locator("#tables [aria-selected=true]")).to_contain_text("Owners")
    expect(show("run.db", captured("healthy")).locator(".figure.bad")).to_have_count(0)
    page = show(captured("healthy"), "run.db", command="diff")
    expect(page.locator(".tiles > div", has_text="Growth").locator(".figure:not(.bad)")).to_have_count(1)


def test_the_timeline_has_owners_devices_steps_and_counters(show):
    page = show(captured("train"))
    charts = page.locator(".chart")
    expect(charts).to_contain_text(["live heap blocks", "Heap simulated:0", "data: tokens"])
    expect(charts.nth(0).locator("text", has_text="step")).to_have_count(1)
    expect(charts.nth(1)).to_contain_text("2.00 MiB")
    tokens = charts.filter(has_text="data: tokens")
    expect(tokens).to_contain_text("20,480")
    plot = page.locator(".plot").first
    plot.press("End")
    expect(tokens.locator(".legend b")).to_have_text("20,480")
    areas = page.locator("path.area").count()
    page.get_by_role("button", name="live heap blocks").click()
    expect(page.locator("path.area")).to_have_count(areas - 1)


def test_the_legend_shows_only_parts_that_were_measured(show):
    """The spike of 800 MiB falls between the snapshots at 1 s and 7 s."""
    shutil.copy(ROOT / "tests/fixtures/format-1.db", "run.db")
    with closing(sqlite3.connect("run.db")) as database, database:
        database.execute("UPDATE raw_timeline SET rss_bytes = 800 << 20, time_ns = 5e9 WHERE position = 0")
    page = show("run.db", "--pid", 100)
    legend = page.locator(".legend").first
    for key in ("Escape", "+"):
        page.locator(".plot").first.press(key)
        expect(legend.locator("> p")).to_have_text(
            [re.compile(r"5\.00 s.*800 MiB"), "Parts, measured at 7.00 s256 MiB"]
        )
        expect(legend.get_by_role("button", name="live heap blocks")).to_contain_text("58.0 MiB")
        expect(legend.get_by_role("button", name="mapped files")).to_contain_text("90.0 MiB")
    page.locator(".plot").first.press("Home")
    expect(legend.locator(".snapshot")).to_have_text("Parts, measured at 1.00 s1.00 MiB")


def test_a_job_that_was_cut_off_is_not_still_running(show):
    shutil.copy(ROOT / "tests/fixtures/format-2.db", "run.db")
    with closing(sqlite3.connect("run.db")) as database, database:
        database.execute("UPDATE raw_run SET finished = 0")
        database.execute("UPDATE raw_process SET ending = 0, exit_status = NULL, signal = 0")
    page = show("run.db")
    expect(page.locator(".tiles")).to_contain_text("cut off")
    expect(page.locator(".findings .urgent").first).to_contain_text("200 MiB page cache")
    assert "still running" not in page.locator("main").text_content()


def test_the_timeline_zooms_by_mouse_and_by_keys(show):
    page = show(captured("train"))
    plot, reset = page.locator(".plot").first, page.locator("#timeline").get_by_text("Reset zoom")
    whole = plot.text_content()
    plot.drag_to(plot, source_position={"x": 400, "y": 100}, target_position={"x": 600, "y": 100})
    expect(plot).not_to_have_text(whole)
    reset.click()
    expect(plot).to_have_text(whole)
    plot.press("Home")
    plot.press("Shift+ArrowRight")
    expect(page.locator(".legend > p").first).to_contain_text(re.compile("^At "))
    plot.press("+")
    expect(reset).to_be_visible()
    plot.press("Escape")
    expect(plot).to_have_text(whole)


def drag(page, begin, end, length):
    """Over the main chart, from one second of a run to another."""
    plot = page.locator(".plot").first
    axis, width = 62, plot.bounding_box()["width"]
    source, target = ({"x": axis + (width - axis) * time / length, "y": 100} for time in (begin, end))
    plot.drag_to(plot, source_position=source, target_position=target)
    expect(page.locator("#span")).to_be_visible()


def test_a_drag_chooses_the_span_of_the_flame_graph_and_the_tables(show):
    capture, loaded, burst, late, end = phases()
    page = show(capture)
    reset = page.locator("#timeline").get_by_text("Reset zoom")
    drag(page, loaded, burst, end)
    expect(page.locator("#span")).to_contain_text("to within 10.0 ms: live 100 MiB → 160 MiB")
    for detail in ("Your code", "Libraries", "All frames"):
        choose(page, detail, "radio")
        for _ in range(2):
            choose(page, "Invert", "button")
            assert root_total(page) == 60 * MIB
            expect(frame(page, "site_burst")).to_be_visible()
            expect(frame(page, "site_load")).to_have_count(0)
    assert (column(page, "Gained"), column(page, "Source")) == (["60.0 MiB"], ["SITE(site_burst, 1)"])
    expect(page.get_by_role("tab", name=re.compile("peak|Owners|Churn"))).to_have_count(0)
    choose(page, "held at")
    assert root_total(page) == 160 * MIB

    reset.click()
    expect(page.locator("#tables [aria-selected=true]")).to_contain_text("Owners")
    expect(page.locator("#span")).to_have_count(0)
    drag(page, burst, late, end)
    assert root_total(page) == 30 * MIB
    choose(page, "Given back")
    assert column(page, "Given back") == ["60.0 MiB"]

    reset.click()
    expect(page.locator("#span")).to_have_count(0)
    drag(page, loaded, -0.05, end)
    expect(page.locator("#span")).to_contain_text("From the start")
    assert root_total(page) == 100 * MIB


def test_a_page_of_a_span_has_only_its_figures(show):
    page = show(captured("train"), "--from", "step:10", "--to", "step:30")
    expect(page.locator(".notice")).to_contain_text("From step 10 to step 30 of 40")
    expect(page.locator(".tiles")).to_contain_text("Gained20.0 MiB")
    expect(page.locator(".findings")).to_have_count(0)
    expect(page.locator("#flames").get_by_role("tab")).to_have_text(["live"])
    page = show(captured("healthy"), captured("train"), "--from", "step:10", command="diff")
    expect(frame(page, "keep_history")).to_contain_text("+30.0 MiB")


def test_source_lines_stay_text_and_can_be_left_out(show):
    Path("job.py").write_text("kept = bytearray(1 << 24) + b'</script><img>'\n")
    record("/usr/bin/python3", "job.py")
    assert column(show("run.db"), "Source")[0] == "kept = bytearray(1 << 24) + b'</script><img>'"
    assert "Source" not in show("run.db", "--no-source").locator("th").all_text_contents()


def test_each_metric_has_a_flame_graph_with_its_total(show):
    page = show(captured("train"))
    for metric in ("allocations", "allocated", "peak", "leaked", "resident", "growth", "device-peak"):
        choose(page, metric)
        assert root_total(page) == folded_total(folded(metric, captured("train"))), metric
    choose(page, "op-time")
    expect(frame(page, "matmul")).to_be_visible()


def test_pruning_keeps_totals_exact(show):
    page = show(captured("branches"))
    choose(page, "allocated")
    for detail in ("Your code", "All frames"):
        choose(page, detail, "radio")
        for _ in range(2):
            choose(page, "Invert", "button")
            if detail == "All frames":
                expect(page.locator("#flames")).to_contain_text("smallest frames are not drawn")
            assert root_total(page) == largest(report(captured("branches")))["allocated_bytes"]
    frame(page, "main (annotated.cpp").hover()
    expect(page.locator("#tooltip")).to_contain_text("(819,200 bytes)")


def test_zoom_search_and_inversion(show):
    page = show(captured("train"))
    whole = frame(page, "all").bounding_box()["width"]
    assert frame(page, "load_weights").bounding_box()["width"] == pytest.approx(whole * 16 / 56, rel=0.02)
    frame(page, "load_weights").click()
    assert frame(page, "load_weights").bounding_box()["width"] == whole
    expect(frame(page, "keep_history")).to_have_count(0)
    page.keyboard.press("Escape")

    page.keyboard.press("/")
    expect(page.get_by_label("Search frames")).to_be_focused()
    page.keyboard.type(" FILLED")
    expect(page.locator("output")).to_contain_text(f"({56 * MIB:,} bytes)")
    expect(page.locator(".match")).to_have_count(2)
    page.keyboard.press("Enter")
    page.keyboard.press("i")
    expect(page.locator(".match")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    expect(page.locator(".status")).to_contain_text("filled · 56.0 MiB")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert frame(page, "load_weights").bounding_box()["width"] == whole


def test_a_native_frame_is_one_line_of_its_function(show):
    page = show(captured("train"))
    for detail in ("Your code", "Libraries"):
        choose(page, detail, "radio")
        frames = page.locator(".frame", has_text="train (annotated.cpp:")
        expect(frames).to_contain_text(["MiB", "MiB"])
        assert sorted(frames.locator("small").all_text_contents()) == ["16.0 MiB", "40.0 MiB"]


def test_tables_sort_and_filter(show):
    page = show(captured("train"))
    expect(page.locator("td .spark")).to_have_count(1)
    choose(page, "Tensors at their peak")
    assert column(page, "Name") == ["weights", "embedding", "bias"]
    page.get_by_role("button", name="Bytes").press("Enter")
    page.keyboard.press("Enter")
    assert column(page, "Bytes") == ["1.00 KiB", "900 KiB", "12.0 MiB"]
    page.get_by_label("Filter rows").fill("EMB")
    assert column(page, "Type") == ["f32[900,256]"]
    page.get_by_label("Filter rows").clear()
    choose(page, "Operations")
    assert column(page, "Operation") == ["matmul", "forward"]
    choose(page, "Devices")
    assert (column(page, "Peak"), column(page, "Launches")) == (["2.00 MiB"], ["40"])


def test_holders_are_a_tree_that_opens_and_closes(show):
    record(build(ROOT / "tests/programs/holders/static_map.cpp"), options=["--holders"])
    page = show("run.db")
    choose(page, "Holders")
    path = ["g_sessions, a static of static_map", "40,000 blocks", "40,000 Session", "40,000 blocks"]
    assert column(page, "Path")[:4] == path
    assert column(page, "Where")[3].startswith("Session::Session (static_map.cpp:")
    page.get_by_role("button", name=path[0]).press("Enter")
    assert path[2] not in column(page, "Path")
    page.keyboard.press("Enter")
    assert column(page, "Path")[:4] == path
    page.get_by_label("Filter rows").fill("000 session")
    assert column(page, "Path") == path[:3]


def test_tab_reaches_every_part(show):
    page = show(captured("train"))
    visited = []
    for _ in range(40):
        page.keyboard.press("Tab")
        visited.append(
            page.evaluate("document.activeElement.ariaLabel || document.activeElement.textContent")
        )
    for part in ("Show stacks", "over time", "peak", "Libraries", "Search frames", "Flame graph", "Gained"):
        assert any(part in each for each in visited), part


def test_the_theme_follows_the_system_and_the_key(show):
    page = show(captured("train"))
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.keyboard.press("t")
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_ranks_lead_to_the_one_that_stands_out(show):
    page = show(*(captured("train" if rank == 1 else "healthy", rank=rank) for rank in range(3)))
    expect(page.locator("path.line")).to_have_count(3)
    page.get_by_role("link", name="rank 1 ◀").click()
    expect(page.locator(".tiles")).to_contain_text("1.00 MiB a step")
    page.get_by_label("Process", exact=True).select_option(index=1)
    expect(page.locator(".tiles")).to_contain_text("no stack keeps growing")
    page.go_back()
    expect(page.locator("option:checked")).to_contain_text("rank 1")


def test_estimates_are_marked(show):
    page = show(sampled())
    expect(page.locator(".notice")).to_contain_text("estimates")
    expect(page.locator(".figure").nth(0)).not_to_contain_text("~")
    for part in (
        page.locator(".figure").nth(1),
        page.locator(".legend").first,
        frame(page, "all"),
        page.locator("tbody"),
    ):
        expect(part).to_contain_text("~")


def test_a_program_that_was_not_recorded_says_so(show):
    Path("alone.c").write_text("#include <unistd.h>\nint main(void) { usleep(200000); }")
    run_recorded(build("alone.c", "-static"))
    page = show("run.db")
    expect(page.locator(".notice").first).to_contain_text(re.compile("Not recorded.*static"))
    expect(page.locator("main")).to_contain_text(report()["warnings"][0])
    expect(page.locator(".tiles dt")).to_have_text(["Peak RSS", "Ran for"])
    expect(page.locator("#flames")).to_have_count(0)
    expect(show(captured("healthy"), "run.db", command="diff").locator("#flames")).to_have_count(0)
    assert "not recorded" in column(show(captured("healthy"), "run.db"), "Peak requested")


def test_names_stay_text(show):
    page = show(captured("names", AWKWARD))
    expect(page.locator("h1")).to_contain_text("</script><img src=x")
    frame(page, "in_awkward_file").hover()
    expect(page.locator("#tooltip")).to_contain_text(AWKWARD_FILE_SHOWN)
    for table, title in (
        ("Tensors at their peak", "Name"),
        ("Operations", "Operation"),
        ("Kernels", "Kernel"),
    ):
        choose(page, table)
        assert column(page, title) == [AWKWARD_SHOWN]
        expect(page.locator("img")).to_have_count(0)


def test_diff_shows_what_came_and_what_went(show):
    page = show(captured("healthy"), captured("train"), command="diff")
    expect(page.locator(".tiles")).to_contain_text("Peak requested+36.0 MiB")
    assert column(page, "Change")[:2] == ["+40.0 MiB", "-4.00 MiB"]
    for name, text, colour in (
        ("keep_history", "0 B → 40.0 MiB", "--more) 100%"),
        ("load_table", "4.00 MiB → 0 B", "--less) 100%"),
        ("load_weights", "16.0 MiB → 16.0 MiB (same)", ") 0%"),
    ):
        frame(page, name).hover()
        expect(page.locator("#tooltip")).to_contain_text(text)
        assert colour in frame(page, name).get_attribute("style")
    expect(page.locator(".legend button")).to_contain_text(["old: annotated", "new: annotated"])
    expect(page.locator(".frame", has_text=re.compile(r":\d"))).to_have_count(0)
    page.locator("td .link").first.click()
    expect(page.locator("output")).to_contain_text("20.0 MiB → 56.0 MiB")
    choose(page, "Change", "radio")
    expect(frame(page, "load_weights")).to_have_count(0)


def test_each_heap_has_a_view_with_its_own_flame_graph(show):
    page = show(with_heaps())
    choose(page, "Heaps")
    assert column(page, "Heap") == ["host", "sim:0", "kv", "scratch@sim:0"]
    page.get_by_role("link", name="kv", exact=True).click()
    expect(page.get_by_text("heap kv · pid")).to_be_visible()
    expect(frame(page, "site_block")).to_be_visible()
    assert root_total(page) == 60 * MIB
