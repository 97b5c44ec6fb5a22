"""The whole command against a real Prometheus."""

import io
import json
import shutil
from contextlib import redirect_stdout

import pytest

from rescheduler.cli.main import invoke
from simulations.prometheus import backfill, serve
from simulations.recording import ALWAYS, MEBIBYTE, Use
from tests.rightsize import history

TERMS = ("short", "medium", "long")


@pytest.fixture(scope="module")
def report(prometheus):
    with redirect_stdout(io.StringIO()) as output:
        assert invoke(["rightsize", f"--prometheus={prometheus.url}", f"--at={history.AT}", "-o", "json"]) == 0
    return json.loads(output.getvalue())


def workload(report, name):
    (found,) = (each for each in report["workloads"] if each["name"] == name)
    return found


def container(report, name, container_name="app"):
    (found,) = (each for each in workload(report, name)["containers"] if each["name"] == container_name)
    return found


def quota(report, namespace):
    (found,) = (each for each in report["quotas"] if each["namespace"] == namespace)
    return found


def codes(item, resource=None):
    return {each["code"] for each in item["findings"] if resource in (None, each["resource"])}


def estimates(resource, profile="performance", unit=1):
    return [(amount := resource["terms"][term][profile]) and amount / unit for term in TERMS]


def close_to(*amounts):
    return pytest.approx(amounts, rel=0.002)


def test_cpu_matches_the_known_percentiles(report):
    cpu = container(report, "web")["cpu"]
    assert estimates(cpu, "cost") == close_to(2200, 2200, 2200)
    assert estimates(cpu) == close_to(2958, 2979, 2979)
    assert cpu["current"] == {"request": 6000, "limit": 6000}
    assert cpu["new"] == {"request": 2979, "limit": 6000}


def test_history_follows_a_deployment_across_a_deleted_replica_set(report):
    memory = container(report, "web")["memory"]
    assert [memory["terms"][term]["intervals"] for term in TERMS] == [96, 672, 1440]
    assert estimates(memory, unit=MEBIBYTE) == close_to(1105, 1105, 2105)


def test_history_follows_a_cron_job_across_its_jobs(report):
    assert (workload(report, "report")["kind"], workload(report, "report")["pods"]) == ("CronJob", 0)
    assert container(report, "report")["cpu"]["new"]["request"] == 600


def test_what_no_longer_runs_is_left_out(report):
    names = {each["name"] for each in report["workloads"] if each["namespace"] == "shop"}
    assert names == {"web", "young", "choked", "db", "leaky", "api", "report"}


def test_the_change_that_frees_most_comes_first(report):
    first = report["workloads"][0]
    assert (first["name"], first["frees"]) == (
        "web",
        {"cpu": 2 * (6000 - 2979), "memory": 2 * (4096 - 2105) * MEBIBYTE},
    )


def test_a_single_peak_under_one_core_decides_and_a_wide_spike_is_capped(report):
    database = container(report, "db", "db")
    assert estimates(database["cpu"], "cost") == close_to(200, 200, 900)
    assert database["cpu"]["new"] == {"request": 900, "limit": None}
    assert database["memory"]["new"] == {"request": 600 * MEBIBYTE, "limit": None}
    assert codes(database, "memory") == {"request_unset", "limit_unset"}


def test_throttling_counts_as_use_and_the_resident_sets_spike_counts_too(report):
    choked = container(report, "choked")
    assert choked["cpu"]["new"]["request"] == 750
    assert codes(choked, "cpu") == {"throttled"}
    assert estimates(choked["memory"], unit=MEBIBYTE) == close_to(111, 111, 111)
    assert (choked["memory"]["new"], codes(choked, "memory")) == (None, {"optimal"})


def test_an_oom_kill_raises_memory_in_the_terms_that_hold_it(report):
    leaky = container(report, "leaky")
    assert estimates(leaky["memory"], unit=MEBIBYTE) == close_to(300, 480, 480)
    assert codes(leaky, "memory") == {"oom_killed"}


def test_a_resource_that_an_autoscaler_scales_on_is_left_alone(report):
    api = container(report, "api")
    assert (api["cpu"]["new"], api["cpu"]["terms"], codes(api, "cpu")) == (None, {}, {"autoscaled"})
    assert api["memory"]["new"]["request"] == 100 * MEBIBYTE


def test_two_hours_of_data_give_only_the_short_term(report, prometheus, rightsize):
    young = container(report, "young")
    assert estimates(young["cpu"]) == [200, None, None]
    assert (young["cpu"]["new"], codes(young)) == (None, {"not_enough_data"})
    short = rightsize(
        prometheus.url, "-n", "shop", "--term=short", "--profile=cost", "--keep-limits", "-o", "json"
    ).report
    assert container(short, "young")["cpu"]["new"]["request"] == 200
    assert container(short, "web")["cpu"]["new"] == {"request": 2200, "limit": 6000}


def test_sidecars_are_sized_and_other_init_containers_are_not(report):
    assert [each["name"] for each in workload(report, "db")["containers"]] == ["backup", "db", "istio-proxy"]
    assert codes(container(report, "db", "backup"), "cpu") == {"idle"}
    assert "injected" in codes(container(report, "db", "istio-proxy"))


def test_unusable_samples_and_gaps_are_findings_and_never_zero(report):
    some, every, gappy = (container(report, name) for name in ("nan", "all-nan", "gappy"))
    assert (some["memory"]["terms"]["long"]["intervals"], codes(some, "memory")) == (1437, {"invalid_samples"})
    assert some["memory"]["new"]["request"] == 200 * MEBIBYTE
    assert (some["cpu"]["new"], codes(some, "cpu")) == (None, {"no_data"})
    assert codes(every, "memory") == {"invalid_samples", "no_data"}
    assert estimates(every["cpu"]) == estimates(every["memory"]) == [None] * 3
    assert "gaps" in codes(gappy, "cpu")
    assert estimates(gappy["cpu"], "cost") == close_to(400, 400, 400)
    assert (workload(report, "gappy")["patch"], codes(workload(report, "gappy"))) == (
        None,
        {"no_patch", "loses_guaranteed"},
    )


def test_duplicate_series_are_reported_and_counted_once(report):
    assert "duplicate_series" in codes(report)
    assert (workload(report, "twice")["kind"], workload(report, "twice")["pods"]) == ("Pod", 1)
    assert estimates(container(report, "twice")["cpu"]) == close_to(400, 400, 400)
    assert estimates(quota(report, "twice")["cpu"]) == close_to(400, 400, 400)


def test_a_quota_comes_from_the_namespaces_sums(report):
    crowded = quota(report, "default")
    assert estimates(crowded["cpu"]) == close_to(7000, 7000, 7000)
    assert crowded["cpu"]["new"] == {"request": 13_000, "limit": None}
    assert (crowded["memory"]["new"], codes(crowded)) == (None, {"quota_covers_requests", "no_data"})
    shop = quota(report, "shop")
    assert shop["cpu"]["current"] == {"request": 30_000, "limit": None}
    assert shop["memory"]["current"] == {"request": None, "limit": 2**36}
    # On the last day: web twice, young, choked, db and its sidecar, leaky and api; and the spikes of three of them.
    peak, spike = 2000 + 100 + 100 + 500 + 50 + 300 + 100, 200 + 5 + 400
    assert estimates(shop["memory"], unit=MEBIBYTE)[0] == pytest.approx(min(1.2 * peak, peak + 1.05 * spike), abs=1)


def test_gpus_whether_or_not_the_exporters_labels_are_honoured(report):
    assert codes(container(report, "notebook"), "nvidia.com/gpu") == {"idle"}
    assert container(report, "inference")["gpu"] == {
        "count": 1,
        "models": ["NVIDIA A100-SXM4-80GB"],
        "busyPercent": 20,
        "peakMebibytes": 15_000,
        "migResource": "nvidia.com/mig-2g.20gb",
    }


def test_a_namespace_that_looks_like_promql_is_only_a_name(report):
    assert workload(report, history.AWKWARD_NAME)["namespace"] == history.AWKWARD_NAMESPACE
    assert container(report, history.AWKWARD_NAME, history.AWKWARD_NAME)["cpu"]["new"]["request"] == 100


@pytest.mark.parametrize("name", ["absent", 'x"} or kube_pod_owner{namespace="shop', "sho.", "\\", "\udcff\x00"])
def test_a_namespace_with_no_pods_is_said_to_have_none(prometheus, rightsize, name):
    ran = rightsize(prometheus.url, "-n", name, "-o", "json")
    assert (ran.code, ran.report["workloads"], ran.report["quotas"]) == (0, [], [])
    assert "no_pods" in codes(ran.report)


def test_without_a_cluster_it_says_what_is_left_out(report):
    (finding,) = (each for each in report["findings"] if each["code"] == "not_simulated")
    assert "--snapshot FILE or --live" in finding["message"]
    assert report["simulation"] is None


def test_a_larger_namespace_takes_no_more_queries(prometheus, rightsize):
    def queries(namespace):
        before = prometheus.queries()
        rightsize(prometheus.url, "-n", namespace)
        return prometheus.queries() - before

    assert queries("shop") == queries("twice") == 18


@pytest.mark.parametrize("limit", [20_000, 50])
def test_a_server_with_a_low_limit_on_samples(report, database, rightsize, tmp_path, limit):
    shutil.copytree(database, tmp_path / "data", ignore=shutil.ignore_patterns("lock", "wal", "chunks_head"))
    with serve(tmp_path / "data", f"--query.max-samples={limit}") as server:
        ran = rightsize(server.url, "-n", "shop", "-o", "json")
        assert server.queries(refused=True) > 0
    if limit == 50:
        assert (ran.code, ran.out) == (1, "")
        assert "too many samples" in ran.err
    else:
        assert ran.report["workloads"] == [each for each in report["workloads"] if each["namespace"] == "shop"]
        assert ran.report["quotas"] == [quota(report, "shop")]


@pytest.fixture(scope="module")
def two_clusters(tmp_path_factory):
    """With only the metrics that cannot be done without."""
    folder = tmp_path_factory.mktemp("clusters")
    with backfill(folder, history.END) as recording:
        for cluster, cores in (('east"', 0.2), ("west", 0.7), ("unwatched", None)):
            use = Use(cpu=cores, memory=None, requests={"cpu": 1})
            recording.pod("shop", "web-0", "StatefulSet/web", use, during=ALWAYS[-8:], scraper={"cluster": cluster})
    with serve(folder) as server:
        yield server


def test_one_of_several_clusters_can_be_chosen_and_missing_metrics_are_named(two_clusters, rightsize):
    ran = rightsize(two_clusters.url, '--prometheus-label=cluster=east"', "--term=short", "-o", "json")
    assert container(ran.report, "web")["cpu"]["new"]["request"] == 200
    assert container(ran.report, "web")["memory"]["new"] is None
    assert "metric_missing" in codes(ran.report)
    assert "warning: Prometheus has no container_memory_working_set_bytes, so there is no advice on memory" in ran.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "choose one with --prometheus-label cluster=NAME"),
        (("--prometheus-label=cluster=unwatched",), "check that it scrapes cAdvisor"),
        (("--at=2020-01-01T00:00:00Z",), "has no current kube_pod_owner"),
    ],
)
def test_data_that_cannot_be_trusted_is_refused(two_clusters, rightsize, flags, words):
    ran = rightsize(two_clusters.url, *flags)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert words in ran.err


def test_a_very_large_namespace_is_read_in_parts_with_the_same_result(report, prometheus, rightsize, monkeypatch):
    monkeypatch.setattr("rescheduler.rightsize.reader._MOST_SAMPLES", 4000)  # under half of one container's
    before = prometheus.queries()
    assert rightsize(prometheus.url, "-n", "twice", "-o", "json").report["workloads"] == [workload(report, "twice")]
    assert prometheus.queries() - before == 18 + 2 * 9
