import pytest

from simulations import objects
from tests.cli.asking import ask, example, resident, spent_budget, stuck, system_agent, written


@pytest.fixture
def show(browser, tmp_path):
    """Opens a command's page, and checks that it asked for nothing else and raised no complaint."""

    def open_page(*arguments, **options):
        file = tmp_path / "report.html"
        file.write_text(ask(*arguments, "-o", "html").out, encoding="ascii")
        page, requests, complaints = browser.new_page(**options), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(file.as_uri())
        assert (requests, complaints) == ([file.as_uri()], [])
        return page

    return open_page


def bar(page, node, side):
    return page.locator(f'[data-node="{node}"][data-side={side}] [data-resource=cpu]')


def shares(cpu_bar):
    whole = cpu_bar.locator(".track").bounding_box()["width"]
    pods = cpu_bar.locator("[data-pod]").all()
    return {pod.get_attribute("data-pod"): round(pod.bounding_box()["width"] / whole * 20) / 20 for pod in pods}


def paint(locator):
    return locator.evaluate("element => getComputedStyle(element).fill")


def test_nodes_are_drawn_to_scale_and_each_move_points_at_its_landing(show):
    page = show("simulate", example("full-cluster"))
    assert shares(bar(page, "node-a", "before")) == {"shop/search-1": 0.5, "shop/web-1": 0.25, "shop/web-2": 0.25}
    assert shares(bar(page, "node-a", "after")) == {"shop/search-1": 0.5, "kube-system/coredns-2": 0.5}
    colours = set()
    for pod, node in ("kube-system/coredns-2", "node-a"), ("shop/web-1", "node-b"), ("shop/web-2", "node-c"):
        arrow = page.locator(f'[data-move="{pod}"] polygon')
        tip, panel = arrow.bounding_box(), page.locator(f'[data-node="{node}"][data-side=after]').bounding_box()
        assert panel["y"] < tip["y"] < panel["y"] + panel["height"]
        assert paint(arrow) == paint(bar(page, node, "after").locator(f'[data-pod^="{pod}"]'))
        colours.add(paint(arrow))
    assert len(colours) == 3


def test_a_drill_opens_at_the_worst_and_fits_a_phone(show):
    page = show("drill", example("two-zones"), viewport={"width": 390, "height": 800}, color_scheme="dark")
    assert page.locator("h2").first.inner_text() == "blockedIf zone east is lost"
    stranded = page.get_by_text("Stranded: left without a node")
    assert not stranded.is_visible()
    page.locator("summary", has_text="coredns-1+").click()
    assert stranded.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_preemption_is_drawn_and_its_names_stay_text(show, tmp_path):
    name = '<b id="odd">'
    items = objects.node("a", "1"), resident(name, "1", "a"), spent_budget(name), objects.node("b", "500m")
    added = written(tmp_path / "agent.json", system_agent())
    page = show("simulate", written(tmp_path / "cluster.json", *items), "--add", added)
    assert page.locator("h2 .badge").all_inner_texts() == ["preempts"]
    assert page.locator(".tile", has_text="need no eviction").locator("b").inner_text() == "0"
    assert shares(bar(page, "a", "before")) == {f"default/{name}": 1}
    assert page.locator(".move.stranded").get_attribute("data-move") == f"default/{name}"
    row = [f"default/{name}", "a", "0", "kube-system/agent", "stranded", f"breaks the budget default/{name}"]
    assert (page.locator("td").all_inner_texts(), page.locator("#odd").count()) == (row, 0)


def test_the_table_of_victims_is_headed_as_in_the_terminal(show):
    assert show("simulate", example("full-cluster")).locator("th").first.text_content() == "Victim"


def test_long_figures_stay_clear_of_their_bars(show, tmp_path):
    items = objects.node("a", "127950m", memory="9999Mi"), resident("web", "127950m", "a", memory="9999Mi")
    page = show("simulate", written(tmp_path / "large.json", *items, stuck("dns", "1")))
    for resource in "cpu", "memory":
        row = page.locator(f"[data-side=before] [data-resource={resource}]")
        track, figures = row.locator(".track").bounding_box(), row.locator("text").last.bounding_box()
        assert track["x"] + track["width"] < figures["x"]


def test_names_stay_text(show, tmp_path):
    name = '</title></svg></style><b id="odd">é&amp;\''
    snapshot = written(tmp_path / "odd.json", objects.node(name, "1"), resident(name, "1", name), stuck(name, "1"))
    for command in "simulate", "drill":
        page = show(command, snapshot)
        assert page.locator("#odd, script").count() == 0
        assert f"default/{name}" in page.locator("td").all_inner_texts()
        assert page.locator("[data-node]").first.get_attribute("data-node") == name
