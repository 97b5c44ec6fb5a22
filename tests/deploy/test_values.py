"""The chart's values against the program's own declarations."""

import json
import re

import pytest
import yaml
from pydantic.alias_generators import to_camel

from rescheduler import __version__
from rescheduler.cli.main import load_command
from rescheduler.cli.options import settings_of
from rescheduler.schema.durations import parse_duration
from rescheduler.schema.settings.installed import Installed
from rescheduler.snapshots.controller.finder import sighting_in
from tests.deploy.chart import CHART, EVERYTHING, Refused, container, named, of_kind, pod_spec, render, run

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
SCHEMA = json.loads((CHART / "values.schema.json").read_text())
SET_BY_OTHER_VALUES = {"dryRun", "surge", "surgeAll", "surgeOnCordon", "listenAddress"}
NOT_FOR_A_DEPLOYMENT = {"kubeconfig", "context", "releaseHolds"}


def declared(command):
    return {to_camel(each.name): each for each in settings_of(load_command(command)) if not each.hidden}


def flags(workload):
    return dict(each.split("=", 1) for each in container(workload)["args"][1:])


def test_every_setting_is_a_value_with_the_programs_default():
    settings = declared("run")
    offered = settings.keys() - SET_BY_OTHER_VALUES - NOT_FOR_A_DEPLOYMENT
    assert VALUES["settings"].keys() == SCHEMA["properties"]["settings"]["properties"].keys() == offered

    passed = flags(named(render(), "Deployment"))
    assert passed.keys() <= {each.flag for each in settings.values()}
    in_use = [each for name, each in settings.items() if name not in NOT_FOR_A_DEPLOYMENT]
    differing = {each.flag: passed.get(each.flag) for each in in_use if passed.get(each.flag, "") != each.default_text}
    assert differing == {"--dry-run": "true", "--initial-delay": "0s", "--listen-address": ":9235"}


@pytest.mark.parametrize(
    ("command", "schema"), [("run", SCHEMA["properties"]["settings"]), ("nanny", SCHEMA["definitions"]["addon"])]
)
def test_the_schema_has_the_programs_choices_and_bounds(command, schema):
    settings = declared(command)
    for name, rule in schema["properties"].items():
        setting = settings[name]
        bounds = {
            kind: getattr(each, kind) for each in setting.field.metadata for kind in ("ge", "le") if hasattr(each, kind)
        }
        if "ge" in bounds and "$ref" not in rule:
            assert (rule["minimum"], rule.get("maximum")) == (bounds["ge"], bounds.get("le")), name
        assert (rule.get("type") == "boolean") == setting.is_switch, name
        assert rule.get("enum", []) == setting._choices, name


@pytest.mark.parametrize("text", ["0", "90s", "1h30m", "1.5h", ".5s", "250ms", "10", "1d", "s", "5 m", ""])
def test_the_schema_takes_the_durations_that_the_program_takes(text):
    if re.search(SCHEMA["definitions"]["duration"]["pattern"], text):
        assert parse_duration(text) >= 0
    else:
        with pytest.raises(ValueError, match="duration"):
            parse_duration(text)


def test_values_reach_the_controller_and_the_nanny_as_written():
    policy = {
        "criticalNamespaces": ["ingress", "monitoring"],
        "criticalSelector": "tier in (dns, cni),!canary",
        "maxStranded": 0,
        "gracePeriod": "-1s",
    }
    objects = render(
        settings=policy | {"maxEvictionsPerHour": 2_000_000, "leaderElect": False},
        nanny={"addons": {"dns": {"deployment": "coredns", "cpu": 1, "extraCpu": 0.5, "dryRun": False}}},
    )
    shared = {
        "--critical-namespaces": "ingress,monitoring",
        "--critical-selector": "tier in (dns, cni),!canary",
        "--max-stranded": "0",
        "--grace-period": "-1s",
    }
    own = {"--max-evictions-per-hour": "2000000", "--leader-elect": "false", "--dry-run": "true"}
    assert flags(named(objects, "Deployment")).items() >= (shared | own).items()
    own = {"--container": "coredns", "--cpu": "1", "--extra-cpu": "0.5", "--dry-run": "false"}
    assert flags(named(objects, "Deployment", "rescheduler-nanny-dns")).items() >= (shared | own).items()


def test_the_nanny_plans_with_every_setting_that_it_shares_with_the_controller():
    everything = {"criticalNamespaces": ["a"], "criticalPriorityClasses": ["b"], "protectedNamespaces": ["c"]}
    objects = render(
        **EVERYTHING, settings=everything | {"criticalSelector": "d", "maxStranded": 1, "gracePeriod": "1s"}
    )
    controller, nanny = (flags(named(objects, "Deployment", name)) for name in ("rescheduler", "rescheduler-nanny-dns"))
    shared = controller.keys() & {each.flag for each in declared("nanny").values()}
    assert {flag: nanny.get(flag) for flag in shared} == {flag: controller[flag] for flag in shared}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"dryrun": False}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"dryRun": None}, "dryRun"),
        ({"settings": {"maxVictim": 1}}, "maxVictim"),
        ({"settings": {"pendingFor": 30}}, "pendingFor"),
        ({"settings": {"patience": 30}}, "patience"),
        ({"settings": {"hold": "firm"}}, "hold"),
        ({"settings": {"protectedNamespaces": ["prod-*"]}}, "protectedNamespaces"),
        ({"settings": {"taintKey": 'a" || true'}}, "taintKey"),
        ({"settings": {"taintKey": "CriticalAddonsOnly"}}, "taintKey"),
        ({"surge": {"customResources": [{"apiGroup": "apps", "resource": "*"}]}}, "resource"),
        ({"nanny": {"addons": {"dns": {"extraCpu": "1m"}}}}, "cpu"),
        ({"dryRun": False, "settings": {"leaderElect": False}}, "every replica would evict"),
        ({"serviceAccount": {"create": False}}, "give serviceAccount.name"),
        ({"serviceAccount": {"name": "rescheduler-nanny-dns"}, "nanny": EVERYTHING["nanny"]}, "account of its own"),
    ],
)
def test_a_mistake_is_named_before_anything_is_installed(values, complaint):
    with pytest.raises(Refused, match=complaint):
        render(**values)


def test_any_value_that_the_schema_does_not_require_may_be_left_empty():
    emptied = dict.fromkeys(VALUES.keys() - SCHEMA["required"])
    assert len(render(**EVERYTHING | emptied)) == len(render(**EVERYTHING))


def test_the_usual_values_reach_every_object():
    digest = "sha256:" + "0" * 64
    objects = render(
        **EVERYTHING,
        release="prod",
        namespaceOverride="ops",
        commonLabels={"team": "sre"},
        podLabels={"app.kubernetes.io/component": "other"},
        image={"repository": "example.com/rescheduler", "digest": digest},
        imagePullSecrets=[{"name": "pull"}],
    )
    assert {each["metadata"]["labels"]["team"] for each in objects} == {"sre"}
    elsewhere = {each["metadata"]["name"] for each in objects if each["metadata"].get("namespace", "ops") != "ops"}
    assert elsewhere == {"prod-rescheduler-nanny-dns"}, "only its Role belongs beside the add-on"
    workloads = of_kind(objects, "Deployment", "Job")
    assert {container(each)["image"] for each in workloads} == {f"example.com/rescheduler@{digest}"}
    assert [pod_spec(each)["imagePullSecrets"] for each in workloads] == [[{"name": "pull"}]] * 3

    def selected_by(selector):
        pods = {each["metadata"]["name"]: each["spec"]["template"]["metadata"]["labels"] for each in workloads}
        return [name for name, labels in pods.items() if selector.items() <= labels.items()]

    budget = named(objects, "PodDisruptionBudget", "prod-rescheduler")
    assert selected_by(budget["spec"]["selector"]["matchLabels"]) == ["prod-rescheduler"]
    services = of_kind(objects, "Service")
    assert [selected_by(each["spec"]["selector"]) for each in services] == [
        ["prod-rescheduler"],
        ["prod-rescheduler-nanny-dns"],
    ]
    monitored = named(objects, "ServiceMonitor", "prod-rescheduler")["spec"]["selector"]["matchLabels"]
    assert all(monitored.items() <= each["metadata"]["labels"].items() for each in services)


def test_the_chart_never_renders_the_controllers_state():
    names = {each["metadata"]["name"] for each in of_kind(render(**EVERYTHING), "ConfigMap", "Lease")}
    assert names == {"rescheduler-dashboard", "rescheduler-settings"}


def test_the_pods_name_a_config_map_that_has_their_flags():
    settings = {"criticalNamespaces": ["a", "b"], "criticalSelector": "tier in (dns,cni),x=y", "maxStranded": 0}
    objects = render(release="prod", settings=settings | {"maxEvictionsPerHour": 2_000_000}, surge={"enabled": True})
    controller = named(objects, "Deployment", "prod-rescheduler")
    data = named(objects, "ConfigMap", sighting_in("Deployment", controller).config_map)["data"]

    assert {f"--{name}": value for name, value in data.items()} | {"--listen-address": ":9235"} == flags(controller)
    read = Installed.model_validate(data)
    assert (read.critical_namespaces, read.critical_selector) == (("a", "b"), settings["criticalSelector"])
    assert (read.max_stranded, read.max_evictions_per_hour, read.surge, read.dry_run) == (0, 2_000_000, True, True)


def test_the_chart_lints_and_has_the_programs_version():
    run("helm", "lint", "--strict", "--kube-version=1.34.0", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ({}, 1),
        ({"flowSchema": None}, 1),
        ({"flowSchema": {"create": False}}, 0),
        ({"namespaceOverride": "kube-system"}, 0),
        ({"dryRun": True}, 0),
    ],
)
def test_a_flow_schema_is_made_only_where_the_lease_needs_one(values, count):
    assert len(of_kind(render(namespace="ops", **{"dryRun": False} | values), "FlowSchema")) == count
