"""Each form of the report, with names that try to be more than text."""

import csv
import io
import json
import re
import subprocess

import pytest
import yaml

from simulations import objects
from tests.rightsize import history


def test_the_table_ranks_changes_and_names_findings(prometheus, rightsize):
    ran = rightsize(prometheus.url, "-n", "shop", "-n", "ml")
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert lines[0] == "6 of 9 workloads to change (15 days up to 2025-06-01T00:00:00Z, performance profile)"
    assert (
        lines[4] == "shop deployment/web app 2 6 -> 2979m 6 4Gi -> 2105Mi 4Gi 6042m CPU, 3982Mi memory loses_guaranteed"
    )
    assert "shop deployment/young app 1 1 1 512Mi 512Mi not_enough_data" in lines
    assert "which fits nvidia.com/mig-2g.20gb" in ran.out
    assert "enough for --term=short" in ran.out
    assert "warning: Left out: which pending critical pods would fit" in ran.err


def test_wide_gives_every_term_and_the_findings_in_words(prometheus, rightsize):
    lines = [" ".join(line.split()) for line in rightsize(prometheus.url, "-n", "shop", "-o", "wide").out.splitlines()]
    assert "cpu short 2200m 2958m" in lines
    assert "oom_killed: it was killed for lack of memory, at a limit of 400Mi" in lines


def test_yaml_holds_what_json_holds(prometheus, rightsize):
    as_yaml, as_json = (rightsize(prometheus.url, "-n", "twice", "-o", form) for form in ("yaml", "json"))
    assert yaml.safe_load(as_yaml.out) == as_json.report


def test_csv_leaves_what_is_unknown_empty(prometheus, rightsize):
    rows = list(csv.DictReader(io.StringIO(rightsize(prometheus.url, "-n", "flawed", "-o", "csv").out)))
    cpu, memory = (list(row.values())[5:] for row in rows if row["name"] == "nan")
    assert cpu == ["cpu", "millicores", "1000", "1000", "", "", "", "loses_guaranteed no_patch no_data"]
    assert memory == [
        "memory",
        "bytes",
        *["536870912"] * 2,
        *["209715200"] * 2,
        "536870912",
        "loses_guaranteed no_patch invalid_samples",
    ]
    assert [row["resource"] for row in rows if row["kind"] == "ResourceQuota"] == ["cpu", "memory"]


@pytest.fixture
def awkward(prometheus, rightsize):
    return lambda form: rightsize(prometheus.url, "-n", history.AWKWARD_NAMESPACE, "-o", form).out


def test_no_cell_of_the_csv_is_a_formula(awkward):
    text = awkward("csv")
    assert next(csv.DictReader(io.StringIO(text)))["name"].startswith("'=cmd|")
    assert not re.search(r'[,;\n]"?[-=+@]', text)


def test_the_terminal_shows_names_as_text(awkward):
    assert "[red]\\x7f\\n$(touch x)" in awkward("table")
    assert "\x7f" not in awkward("wide")


def test_the_script_runs_nothing_that_a_name_holds(awkward, tmp_path):
    script = awkward("patches")
    assert "no Kubernetes object can have this name" in script
    subprocess.run(["sh", "-e"], input=script, text=True, cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def html(prometheus, rightsize, tmp_path):
    hog = objects.pod("hog-r0-0", "3", nodeName="a")
    items = [objects.node("a"), hog, objects.pod("dns", "2", namespace="kube-system", annotations=objects.CRITICAL)]
    (tmp_path / "snapshot.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    flags = "-n", f"shop,default,{history.AWKWARD_NAMESPACE}", "-f", tmp_path / "snapshot.json", "-o", "html"
    path = tmp_path / "report.html"
    path.write_text(rightsize(prometheus.url, *flags).out)
    return path


def test_the_page_in_a_browser(html, browser):
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(html.as_uri())
    assert page.locator("#impact tbody tr").first.inner_text().split() == ["kube-system/dns", "blocked", "fits"]

    page.locator("#ranking a").first.click()
    web = page.locator(":target")
    assert web.locator("h2").inner_text() == "Deployment shop/web"
    cpu = web.locator("[data-resource=cpu]")
    assert cpu.locator("figcaption").inner_text() == "CPU request 6 → 2979m, limit 6"
    assert cpu.locator(".boxes").get_attribute("d").count("M") == 15

    def drawn(part):
        return cpu.locator(part).evaluate("path => { const box = path.getBBox(); return [box.y + box.height, box.y] }")

    # Read back in cores, taking the axis as 0 and the line of today's request as 6.
    zero, six = drawn(".grid")[0], drawn(".request")[0]
    cores = [
        6 * (zero - y) / (zero - six) for part in (".whiskers", ".boxes", ".medians", ".advised") for y in drawn(part)
    ]
    assert cores == pytest.approx([1, 3, 1.5, 2.5, 2, 2, 2.979, 2.979], rel=0.02)

    web.locator("summary").click()
    assert web.locator("tbody tr").first.inner_text().split() == ["CPU", "short", "2200m", "2958m"]

    assert page.locator("script").count() == 0
    assert page.locator("h2", has_text="<script>document.title='x'</script>").count() == 1
    assert (requests, complaints) == ([html.as_uri()], [])
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
