from rescheduler.nanny.cluster_size import Census
from rescheduler.nanny.settings import NannySettings


class PodLister:
    """A client that lists one pod of two containers in each phase, less those that the field selector rules out."""

    async def items(self, path, params):
        for phase in ("Pending", "Running", "Succeeded", "Failed"):
            if f"status.phase!={phase}" not in params["fieldSelector"].split(","):
                yield {"spec": {"containers": [{}, {}]}, "status": {"phase": phase}}


async def test_the_containers_of_finished_pods_are_not_counted():
    settings = NannySettings(deployment="addon", scaling_mode="container-proportional")
    assert await Census(PodLister(), settings, lambda: None).count() == 4
