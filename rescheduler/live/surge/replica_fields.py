"""Reads and writes the fields that a surge raises and restores: a workload's size, and its autoscaler's floor.

No write here can override someone else's. Each is conditional on the version that was read and, because a
DeploymentConfig ignores that version, on the old value too. The value alone cannot tell our change from someone else's
to the same number, so each write also names our field manager: `managedFields` then says who set it last.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.kube.client import Client, PatchType
from rescheduler.kube.errors import Conflict, Invalid, NotFound
from rescheduler.kube.writes import retry_on_conflict
from rescheduler.live.owner_reads import find
from rescheduler.live.write_versions import version_of
from rescheduler.schema.kubernetes.fields import Json

MANAGER = "rescheduler-surge"
SCALE, SIZE = "/scale", "replicas"


@dataclass(frozen=True)
class FieldState:
    """One such field as it was just read, with the object that has it."""

    item: Json  # the whole object
    served: Json  # what is served at the field's path: its Scale, or the object again
    field: str

    @property
    def value(self) -> int | None:
        value: int | None = self.served.get("spec", {}).get(self.field)
        return value

    @property
    def records_managers(self) -> bool:
        """True if `managedFields` will show who writes this field.

        A server with the older shape of Scale writes through to the object without naming who asked.
        """
        is_older_scale = self.field == SIZE and self.served.get("apiVersion") != "autoscaling/v1"
        return bool(self.item["metadata"].get("managedFields")) and not is_older_scale

    @property
    def setters(self) -> set[str]:
        """The field's managers.

        Anyone who applies the same number as ours becomes a manager too, and wants that number to stay.
        """
        entries = self.item["metadata"].get("managedFields") or ()
        return {
            entry.get("manager")
            for entry in entries
            if entry.get("manager") == MANAGER or f"f:{self.field}" in entry.get("fieldsV1", {}).get("f:spec", {})
        }

    def is_still_ours(self, record: ScaleRecord) -> bool:
        """True if the field still has our value and, where the server records it, no other manager."""
        same_object = self.field != SIZE or self.item["metadata"]["uid"] == record.workload_uid
        return (
            same_object and self.value == record.after and (self.setters == {MANAGER} or not record.has_field_manager)
        )


async def read(client: Client, path: str, field: str) -> FieldState | None:
    """Return the field's current state, or None if the object is gone.

    The object is read before its Scale, so a write conditional on the object's version covers both reads.
    """
    try:
        if not path.endswith(SCALE):
            item = await client.get(path)
            return FieldState(item, item, field)
        owner = await find(client, path.removesuffix(SCALE))
        return FieldState(owner, await client.get(path), field) if owner else None
    except NotFound:
        return None


async def set_if(client: Client, record: ScaleRecord, to: int | None, provided: Callable[[FieldState], bool]) -> bool:
    """Set the field, or unset it for None, if `provided` accepts its current state. Return whether it was written."""

    async def attempt() -> bool:
        state = await read(client, record.path, record.field)
        if state is None or not provided(state):
            return False
        try:
            await client.patch(record.path, _patch(state, to), PatchType.JSON, {"fieldManager": MANAGER})
        except Invalid as error:
            # A failed `test` is a 422, and so is a refusal by admission, which no second try would change.
            now = await read(client, record.path, record.field)
            if now and now.value == state.value:
                raise
            raise Conflict(error.status, error.message, request=f"the write of {record.path}") from error
        return True

    return await retry_on_conflict(attempt)


def _patch(state: FieldState, to: int | None) -> list[Json]:
    pointer = f"/spec/{state.field}"
    return [
        *([] if state.value is None else [{"op": "test", "path": pointer, "value": state.value}]),
        {"op": "add", "path": "/metadata/resourceVersion", "value": version_of(state.item)},
        {"op": "remove", "path": pointer} if to is None else {"op": "add", "path": pointer, "value": to},
    ]
