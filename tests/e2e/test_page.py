"""The HTML page of `pack report`, used in Chromium and in Firefox."""

import os
import random
import re
from pathlib import Path
from typing import Any, Iterator

import pytest
from browser import Browser, Chromium, Firefox
from perf_data import GUEST_KERNEL, KERNEL, USER, with_stacks
from support import leave_to_plain_build, pack, write
from test_formats import BEFORE, HOSTILE, STACKS, save

LONG = "app::Index<" + ", ".join(f"std::pair<Key{i}, Value{i}>" for i in range(40)) + ">::insert"


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def running(request: Any, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    if request.param is Firefox:
        leave_to_plain_build("runs nothing of pack that the test in Chromium does not")
    opened = request.param(tmp_path_factory.mktemp("browser"))
    yield opened
    opened.close()


@pytest.fixture
def browser(running: Browser) -> Iterator[Browser]:
    yield running
    assert running.complaints() == []


def show(browser: Browser, *arguments: Any) -> None:
    pack("report", *arguments, "-o", "graph.html")
    browser.open(Path("graph.html"))


@pytest.fixture
def page(browser: Browser) -> Browser:
    show(browser, save(STACKS))
    return browser


def by_id(name: str) -> str:
    return f"document.getElementById('{name}')"


def box(name: str) -> str:
    return f"[...document.querySelectorAll('#graph div')].find(box => box.ariaLabel == {name!r})"


def button(table: str, text: str) -> str:
    return f"[...{by_id(table)}.querySelectorAll('button')].find(b => b.textContent == {text!r})"


def click(page: Browser, name: str) -> None:
    page.point_at(by_id(name), click=True)


def share(page: Browser, name: str) -> float:
    return round(float(page.evaluate(f"{box(name)}.offsetWidth / {by_id('graph')}.offsetWidth")), 2)


def text_of(page: Browser, name: str) -> str:
    return str(page.evaluate(f"{by_id(name)}.textContent"))


def selected(page: Browser) -> str:
    return f"{text_of(page, 'name')} · {text_of(page, 'figures')}"


def rows(page: Browser, table: str) -> list[str]:
    return list(page.evaluate(f"[...{by_id(table)}.tBodies[0].rows]"
                              ".map(row => [...row.cells].map(c => c.textContent).join(' '))"))


def search(page: Browser, text: str) -> str:
    click(page, "search")
    page.press("Escape", "/", *text)
    return text_of(page, "matched")


def is_in_view(page: Browser, name: str) -> bool:
    return bool(page.evaluate(
        f"(box => document.elementFromPoint(box.getBoundingClientRect().x + 5, "
        f"box.getBoundingClientRect().y + 5) === box)({box(name)})"))


def colour(page: Browser, name: str) -> str:
    return str(page.evaluate(f"getComputedStyle({box(name)}).backgroundColor"))


def pick_thread(page: Browser, label: str) -> None:
    page.evaluate(f"(menu => {{ menu.value = [...menu.options].find(o => o.text.trim() == {label!r}"
                  f").value; menu.dispatchEvent(new Event('change')); }})({by_id('thread')})")


def test_names_stay_text(page: Browser) -> None:
    page.point_at(box(HOSTILE))
    assert text_of(page, "tooltip").startswith(f"{HOSTILE}\n15 samples (15.00%)")
    page.point_at(box(HOSTILE), click=True)
    assert page.evaluate(f"{box(HOSTILE)}.textContent") == HOSTILE == text_of(page, "name")
    page.press("f")
    assert page.evaluate("document.images.length") == 0
    assert page.evaluate("document.title").startswith("perf.data: 100 samples")


def test_the_mouse_zooms_and_inverts(page: Browser) -> None:
    assert share(page, "draw") == 0.35
    page.point_at(box("draw"), click=True)
    assert (share(page, "draw"), share(page, "lex")) == (1, 0.57)
    assert page.evaluate(f"{box('parse')} === undefined")
    click(page, "reset")
    assert share(page, "draw") == 0.35
    click(page, "invert")
    assert (share(page, "lex"), page.evaluate(f"{box('lex')}.ariaLevel")) == (0.7, "2")


def test_the_keyboard_does_it_all(page: Browser) -> None:
    page.press("ArrowUp", "ArrowUp", "ArrowUp")
    assert selected(page).startswith("parse · 60 samples (60.00%) · self: 10 samples")
    page.press("ArrowLeft", "Enter")
    assert share(page, "draw") == 1
    page.press("Escape", "/", *"WALK")
    assert text_of(page, "matched") == "3 matches, in 5 samples (5.00%)"
    assert page.evaluate("document.querySelectorAll('.match').length") == 3
    page.press("Escape", "/", *"/^l.x$/", "Enter")
    assert selected(page).startswith("lex · 50 samples")
    page.press("n")
    assert selected(page).startswith("lex · 20 samples")
    assert text_of(page, "matched") == "2 of 2 matches, in 70 samples (70.00%)"
    page.press("N")
    assert selected(page).startswith("lex · 50 samples")
    page.press("i", "ArrowDown")
    assert selected(page).startswith("lex · 70 samples")


def test_search_takes_flags_and_names_without_their_arguments(browser: Browser) -> None:
    show(browser, save({("main", LONG): 3, ("main", "Parse"): 9996, ("main", "a", "rare"): 1}))
    assert search(browser, "/^parse$/i") == "1 match, in 9,996 samples (99.96%)"
    assert search(browser, "/^parse$/").startswith("0 matches")
    assert search(browser, "/^app$/") == "0 matches, in 0 samples (0.00%)"
    assert search(browser, "/(/") == "That is not a valid pattern"
    assert search(browser, "Index::insert") == "1 match, in 3 samples (0.03%)"
    search(browser, "rare")
    click(browser, "previous")
    assert selected(browser).startswith("rare · 1 sample") and share(browser, "rare") == 1


def test_back_reload_and_a_link_keep_what_was_chosen(page: Browser) -> None:
    click(page, "invert")
    page.point_at(box("lex"), click=True)
    search(page, "draw")
    link = page.evaluate("location.href")
    page.point_at(box("draw"), click=True)
    assert share(page, "draw") == 1

    def assert_as_linked() -> None:
        assert (share(page, "lex"), share(page, "draw")) == (1, 0.29)
        assert page.evaluate(f"[{by_id('search')}.value, {by_id('invert')}.ariaPressed]") == \
            ["draw", "true"]

    for condition in [f"{box('parse')}", f"!{by_id('search')}.value", f"{box('walk')}"]:
        page.evaluate("history.back()")
        page.wait_for(condition)
        if "parse" in condition:
            assert_as_linked()
    page.go(link)
    assert_as_linked()
    page.go(link.partition("#")[0] + "#zoom=99.x&view=wall&thread=none&sort=-&function=-1")
    assert share(page, "draw") == 0.35
    click(page, "show-table")
    assert len(rows(page, "functions")) == 6


def test_a_long_name_can_be_read_and_copied(browser: Browser) -> None:
    show(browser, save({("main", LONG): 1, ("main",): 4}))
    assert browser.evaluate(f"{box(LONG)}.textContent") == "app::Index<…>::insert"
    browser.point_at(box(LONG), click=True)
    assert text_of(browser, "name") == LONG
    assert browser.evaluate(f"(name => name.scrollHeight <= name.clientHeight && "
                            f"name.scrollWidth <= name.clientWidth)({by_id('name')})")
    click(browser, "copy")
    click(browser, "search")
    browser.paste()
    browser.wait_for(f"{by_id('search')}.value == {LONG!r}")


@pytest.mark.parametrize("inverted", [False, True])
def test_zooming_into_a_deep_frame_shows_what_lies_beyond_it(browser: Browser,
                                                             inverted: bool) -> None:
    chain = [f"f{depth}" for depth in range(120)]
    show(browser, save({tuple(chain[::-1] if inverted else chain): 1}))
    browser.press(*["i"] * inverted)
    browser.evaluate(f"{box('f60')}.scrollIntoView({str(not inverted).lower()})")
    assert not is_in_view(browser, "f62")
    browser.point_at(box("f60"), click=True)
    assert all(is_in_view(browser, name) for name in ["f59", "f60", "f61", "f75"])


def test_the_table_sorts_and_leads_to_callers_and_callees(page: Browser) -> None:
    click(page, "show-table")
    assert rows(page, "functions")[0] == "70.00% 70 70.00% 70 lex [jit]"
    assert rows(page, "callers") == ["50.00% 50 parse", "20.00% 20 draw"]
    page.point_at(button("callers", "parse"), click=True)
    assert (rows(page, "callers"), rows(page, "callees")) == (["60.00% 60 main"], ["50.00% 50 lex"])
    page.point_at(button("functions", "walk"), click=True)
    assert rows(page, "callees") == ["5.00% 5 walk"]
    page.point_at(button("functions", "Total"), click=True)
    assert rows(page, "functions")[0] == "0.00% 0 100.00% 100 main [jit]"
    page.point_at(button("functions", "Total"), click=True)
    assert rows(page, "functions")[0] == "5.00% 5 5.00% 5 walk [jit]"
    assert search(page, "/^(lex|draw)/") == "2 functions, in 85 samples (85.00%)"
    page.point_at(button("functions", "lex"), click=True)
    click(page, "to-graph")
    assert selected(page).startswith("lex · 50 samples")


def test_one_thread_or_all_of_a_name_can_be_chosen(browser: Browser) -> None:
    recording, names = with_stacks({("early",): 1, ("late",): 1})
    write("perf-7.map", names)
    recording.fork(8, 7)
    recording.sample(8, (USER, [0x10008]), times=2)
    recording.exec(9, "other")
    recording.sample(9, (KERNEL, [0xffffffff81000010]), times=4)
    show(browser, write("perf.data", recording.file()))
    for label, part in [("app (all 2)", 0.75), ("app (7)", 0.5), ("All threads", 0.38)]:
        pick_thread(browser, label)
        assert share(browser, "early") == pytest.approx(part, abs=0.011)
    assert browser.evaluate(f"{by_id('view-wait')}.disabled")


def test_a_comparison_keeps_its_colours_and_gives_both_accounts(browser: Browser) -> None:
    recording, names = with_stacks({**BEFORE, ("main", "draw", "lex"): 12}, pid=8)
    recording.lose(17)
    write("perf-8.map", names)
    show(browser, save(STACKS), "--diff", write("before.data", recording.file()))
    browser.screenshot("comparison")
    shown = browser.evaluate(f"{by_id('accounts')}.innerText")
    assert re.search(r"Now: .* of 100 samples.*\s+Before: .* of 62 .* lost 17 samples", shown)
    slight, large = colour(browser, "lex"), colour(browser, "parse")
    browser.point_at(box("lex"), click=True)
    assert selected(browser).startswith("lex · 20 samples (20.00%)")
    assert colour(browser, "lex") == slight != large
    assert search(browser, "gone") == "1 match, in 0 samples (0.00%) · before: 40 samples (64.52%)"


def test_the_gate_s_verdict_is_shown_where_no_share_has_changed(browser: Browser) -> None:
    recording, names = with_stacks({("main", "parse"): 1000}, pid=8)
    write("perf-8.map", names)
    before = write("before.data", recording.file())
    pack("report", save({("main", "parse"): 1500}), "--diff", before, "--fail-above", "10", "-o",
         "gate.html", status=1)
    browser.open(Path("gate.html"))
    browser.screenshot("gate")
    assert "the cost grew by 50.0%" in browser.evaluate(f"{by_id('accounts')}.innerText")


def test_kinds_have_their_own_readable_colours_in_light_and_dark(browser: Browser) -> None:
    def luminance(text: str) -> float:
        red, green, blue = [(int(part) / 255) ** 2.2 for part in re.findall(r"\d+", text)]
        return float(0.2126 * red + 0.7152 * green + 0.0722 * blue) + 0.05

    recording, names = with_stacks(STACKS)
    write("perf-7.map", names)
    recording.sample(7, (KERNEL, [0xffffffff81000010]), (USER, [0x10048]), times=20)
    recording.sample(7, (GUEST_KERNEL, [0xffffffff81000010]), times=20)
    show(browser, write("perf.data", recording.file()))
    backgrounds = set()
    for scheme in ["light", "dark"]:
        for name in ["main", "[kernel]", "[guest kernel]"]:
            text = browser.evaluate(f"getComputedStyle({box(name)}).color")
            backgrounds.add(colour(browser, name))
            darker, lighter = sorted(map(luminance, [colour(browser, name), text]))
            assert lighter / darker >= 4.5
        browser.screenshot(scheme)
        click(browser, "theme")
    assert len(backgrounds) == 6
    if isinstance(browser, Chromium):
        browser.prefer("dark")
        browser.wait_for(f"{by_id('theme')}.ariaPressed == 'true'")
        browser.prefer("light")


@pytest.fixture(scope="module")
def large(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, int]:
    """A page of 100,000 distinct stacks, and how many of them have the function f7."""
    os.chdir(tmp_path_factory.mktemp("large"))
    draw = random.Random(1)
    stacks: dict[tuple[str, ...], int] = {}
    while len(stacks) < 100_000:
        calls = [0]
        for _ in range(draw.randrange(10, 30)):
            calls.append((calls[-1] * 31 + 1 + int(draw.expovariate(1))) % 4000)
        stacks[tuple(f"f{call}" for call in calls)] = 1
    pack("report", save(stacks), "-o", "large.html")
    return Path("large.html").resolve(), sum("f7" in stack for stack in stacks)


def test_a_large_profile_is_whole_and_needs_few_elements(browser: Browser,
                                                         large: tuple[Path, int]) -> None:
    browser.open(large[0])
    # By the second frame of an animation, the first has been painted.
    browser.evaluate("requestAnimationFrame(() => requestAnimationFrame(() => "
                     "document.body.dataset.at = performance.now()))")
    browser.wait_for("document.body.dataset.at")
    print(f"\n{type(browser).__name__} showed {large[0].stat().st_size} bytes after "
          f"{float(browser.evaluate('document.body.dataset.at')):.0f} ms")
    browser.screenshot("large")
    assert selected(browser).startswith("all · 100,000 samples")
    assert browser.evaluate("document.querySelectorAll('*').length") < 3000
    assert f"in {large[1]:,} samples" in search(browser, "/^f7$/")
    click(browser, "invert")
    assert f"in {large[1]:,} samples" in text_of(browser, "matched")
    click(browser, "show-table")
    assert rows(browser, "functions")[0].endswith(f" {large[1]:,} f7 [jit]")
