"""The settings of an installed controller that the commands plan by."""

from pydantic import ConfigDict, Field

from rescheduler.schema.settings.common import Namespace, PolicySettings
from rescheduler.schema.settings.run import CapSettings
from rescheduler.schema.settings.types import Duration, Settings


class ControllerSettings(Settings):
    """Cluster"""

    controller_namespace: Namespace | None = Field(
        default=None, description="The namespace that the controller runs in. Without it, it is looked for."
    )
    ignore_controller: bool = Field(default=False, description="Use neither its settings nor its state.")


class Installed(PolicySettings, CapSettings):
    """What a controller plans by, keyed as its flags are. A setting that only a newer release knows is ignored."""

    model_config = ConfigDict(
        extra="ignore",
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
    )

    dry_run: bool = False
    leader_elect: bool = True
    pending_for: Duration = 0.0

    def overridden_by(self, *groups: Settings) -> "Installed":
        """Return these settings with whatever was set in the groups, as opposed to left at its default."""
        return self.model_copy(update={name: getattr(each, name) for each in groups for name in each.model_fields_set})
