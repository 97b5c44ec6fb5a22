"""That default advice caps nothing and shows growing memory, against a real Prometheus."""

import csv
import io
from math import sin, tau

import pytest

from simulations import objects
from simulations.prometheus import backfill, serve
from simulations.recording import DAY, MEBIBYTE, Use
from simulations.waiting import wait_for
from tests.rightsize import history
from tests.rightsize.test_impact import apply
from tests.rightsize.test_survey import codes, container, quota, workload

CACHE = "Deployment live/cache, container app: its memory is still growing, from 676Mi to 1540Mi in 9 days."
RANGE = {"min": {"cpu": 0.2}, "max": {"cpu": 2}, "maxLimitRequestRatio": {"memory": 2.5}}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with backfill(folder, history.END) as recording:
        for name, memory, limits in (
            ("cache", lambda at: 101 + at, {}),
            ("capped", lambda at: 101 + at, {"memory": 4096}),
            ("daily", lambda at: 1000 + 400 * sin(tau * at / DAY), {}),
            ("sawtooth", lambda at: 200 + 4 * (at % 250), {}),
        ):
            use = Use(cpu=None, memory=memory, requests={"memory": 4096}, limits=limits)
            recording.deployment("live", name, use)
        recording.deployment("live", "tight", Use(cpu=None, memory=300, spike=50, **history.sized(1, 320)))
        recording.now("kube_resourcequota", 1024 * MEBIBYTE, namespace="live", resource="limits.memory", type="hard")

        recording.deployment("ranged", "small", Use(**history.sized(1, 1024)))
        recording.deployment("ranged", "large", Use(cpu=3, **history.sized(1, 1024)))
        for name, bounds in (("strict", RANGE), ("loose", {"min": {"cpu": 0.05}, "max": {"cpu": 8}})):
            for constraint, amounts in bounds.items():
                for resource, value in amounts.items():
                    labels = {"limitrange": name, "type": "Container", "constraint": constraint, "resource": resource}
                    recording.now("kube_limitrange", value, namespace="ranged", **labels)
    with serve(folder) as server:
        yield server.url


def test_growing_memory_is_flagged_and_left_alone_and_cycles_are_sized(url, rightsize):
    report = rightsize(url, "-n", "live", "-o", "json").report
    for name in ("cache", "capped"):
        assert "memory_growing" in codes(container(report, name), "memory")
        assert workload(report, name)["patch"] is None
    assert container(report, "capped")["findings"][-1]["message"].endswith("today's limit of 4Gi in about 26.6 days")
    for name, peak in (("daily", 1400), ("sawtooth", 1196)):
        assert codes(container(report, name), "memory") == {"limit_unset"}
        assert container(report, name)["memory"]["new"] == {"request": peak * MEBIBYTE, "limit": None}
    assert container(report, "tight")["memory"]["new"] == {"request": 353 * MEBIBYTE, "limit": 353 * MEBIBYTE}


@pytest.mark.parametrize("form", ["table", "wide", "html", "patches"])
def test_every_form_for_people_says_what_is_growing(url, rightsize, form):
    assert CACHE in " ".join(rightsize(url, "-n", "live", "-o", form).out.split())


def test_the_csv_says_what_is_growing(url, rightsize):
    rows = csv.DictReader(io.StringIO(rightsize(url, "-n", "live", "-o", "csv").out))
    growing = [(row["name"], row["resource"], row["new_limit"]) for row in rows if "memory_growing" in row["findings"]]
    assert growing == [("cache", "memory", ""), ("capped", "memory", "")]


def test_without_keep_limits_the_cache_gets_a_limit_and_a_warning(url, rightsize):
    report = rightsize(url, "-n", "live", "--no-keep-limits", "-o", "json").report
    cache = container(report, "cache")
    assert report["keepLimits"] is False
    assert cache["memory"]["new"] == {"request": 1540 * MEBIBYTE, "limit": 1540 * MEBIBYTE}
    assert cache["findings"][-1]["message"].endswith("reaches the advised limit of 1540Mi within 15 min")
    assert (codes(workload(report, "cache")), codes(workload(report, "capped"))) == ({"over_quota"}, set())


@pytest.mark.parametrize("flags", [(), ("--keep-limits",), ("--term=short", "--profile=cost")])
def test_no_limit_of_a_container_or_a_quota_is_added_or_lowered(prometheus, rightsize, flags):
    report = rightsize(prometheus.url, *flags, "-o", "json").report
    subjects = [*report["quotas"], *(each for owner in report["workloads"] for each in owner["containers"])]
    changes = [each[name] for each in subjects for name in ("cpu", "memory") if each[name]["new"]]
    assert len(changes) > 10
    for change in changes:
        today, new = change["current"]["limit"], change["new"]["limit"]
        assert new is None if today is None else new >= today
    assert quota(report, "shop")["memory"]["new"]["limit"] == 2**36
    assert "limits" not in str(workload(report, "web")["patch"])


def test_the_api_server_admits_the_patched_pods_under_a_limit_range(url, rightsize, plane):
    report = rightsize(url, "-n", "ranged", "-o", "json").report
    assert (workload(report, "large")["patch"], codes(workload(report, "large"))) == (None, {"limit_range"})

    # Both requests and limits come from the LimitRange, and not from the template.
    limits = [{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, **RANGE}]
    metadata = {"name": "strict", "namespace": "ranged"}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    small = objects.deployment("small", namespace="ranged", containers=[{"name": "app", "image": "pause"}])
    plane.create(objects.node("a"), objects.namespace("ranged"), limit_range, small)
    apply(rightsize(url, "-n", "ranged", "-o", "patches").out, plane)

    requests = {"cpu": "200m", "memory": "410Mi"}
    template = plane.get("Deployment", "small", "ranged")["spec"]["template"]["spec"]
    assert template["containers"][0]["resources"] == {"requests": requests}
    patched = {"requests": requests, "limits": {"cpu": "1", "memory": "1Gi"}}
    wait_for(
        lambda: patched in [each["spec"]["containers"][0]["resources"] for each in plane.items("Pod", "ranged")],
        "a new pod",
    )
