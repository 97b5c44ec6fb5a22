"""Telling the controller by the chart's annotation, and which settings count."""

import json
from datetime import UTC, datetime

import pytest

from rescheduler.kube.errors import Forbidden, NotFound
from rescheduler.snapshots.controller.finder import find_controller, sighting_in

ANNOTATED = {"annotations": {"rescheduler.io/settings": "declared"}}
DRY_RUN = {"data": {"dry-run": "true", "max-victims": "3"}}
STATE = {"data": {"paused": "true", "settings": json.dumps({"leader": "one", "settings": {"max-victims": 5}})}}
FORBIDDEN = Forbidden(403, "forbidden")


class Objects:
    """A client of a cluster that has these objects, by the ends of their paths."""

    def __init__(self, objects):
        self._objects = objects

    async def get(self, path):
        found = self._objects.get(path.partition("/namespaces/ops/")[2], NotFound(404, "not found"))
        if isinstance(found, Exception):
            raise found
        return found


def pod(status=None, **metadata):
    given = {"namespace": "ops", "creationTimestamp": "2026-01-01T00:00:00Z"} | ANNOTATED | metadata
    return {"metadata": given, "status": status or {"conditions": [{"type": "Ready", "status": "True"}]}}


def held_lease():
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"spec": {"holderIdentity": "one", "renewTime": now, "leaseDurationSeconds": 600}}


async def record_of(objects, sighting=None):
    return await find_controller(Objects(objects), [sighting or sighting_in("Pod", pod())], "ops")


@pytest.mark.parametrize("lease", [{}, {"spec": {"leaseDurationSeconds": 15}}, FORBIDDEN])
async def test_a_dry_run_has_the_charts_settings_and_none_of_the_state_that_a_leader_left(lease):
    record = await record_of(
        {"configmaps/declared": DRY_RUN, "configmaps/rescheduler": STATE, "leases/rescheduler": lease}
    )
    assert (record.settings["max-victims"], record.settings_from) == (3, "ConfigMap ops/declared")
    assert (record.pods, record.paused, record.unread) == (1, False, ())


async def test_a_leader_is_believed_over_the_chart():
    record = await record_of(
        {"configmaps/declared": DRY_RUN, "configmaps/rescheduler": STATE, "leases/rescheduler": held_lease()}
    )
    assert (record.settings["max-victims"], record.settings["dry-run"], record.paused) == (5, False, True)


async def test_a_deployment_with_no_pod_still_has_its_settings():
    deployment = {"metadata": {"namespace": "ops"}, "spec": {"template": {"metadata": ANNOTATED}}}
    record = await record_of({"configmaps/declared": DRY_RUN}, sighting_in("Deployment", deployment))
    assert (record.pods, record.settings["max-victims"]) == (0, 3)


@pytest.mark.parametrize(
    "other", [pod(annotations={}), pod(deletionTimestamp="2026-01-01T00:01:00Z"), pod({"phase": "Failed"})]
)
def test_what_is_not_the_controller(other):
    assert sighting_in("Pod", other) is None


@pytest.mark.parametrize(
    ("declared", "cause"),
    [({}, "missing or empty"), (FORBIDDEN, "forbidden"), ({"data": {"max-victims": "few"}}, "max-victims: input")],
)
async def test_settings_that_cannot_be_read_are_not_guessed(declared, cause):
    record = await record_of({"configmaps/declared": declared})
    (problem,) = record.unread
    assert record.settings is None
    assert problem.startswith("the settings in the ConfigMap ops/declared cannot be read")
    assert cause in problem
