"""The settings of `rescheduler rightsize`. No message here repeats a value that may be a secret."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from rescheduler.schema.settings.types import Flag, Names, PositiveDuration, Repeated, Settings
from rescheduler.sizing.advice import SizingGoal
from rescheduler.sizing.rules import Profile
from rescheduler.sizing.usage import Term

_HEADER = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+:[\t -~]*")
_LABEL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*=.*", re.DOTALL)


class PrometheusSettings(Settings):
    """Prometheus"""

    prometheus: Annotated[SecretStr, Flag(metavar="URL")] = Field(
        description="Where Prometheus answers, such as http://localhost:9090. Required."
    )
    prometheus_token: SecretStr | None = Field(
        None, description="A bearer token. Prefer the variable or the file: other users can see a flag."
    )
    prometheus_token_file: Path | None = Field(None, description="A file that holds the bearer token.")
    prometheus_ca_file: Path | None = Field(None, description="Trust the authorities in this PEM file alone.")
    prometheus_header: Annotated[Repeated, Flag(metavar="'NAME: VALUE'")] = Field(
        (), repr=False, description="A header to send, such as X-Scope-OrgID. Repeatable."
    )
    prometheus_label: Annotated[Repeated, Flag(metavar="NAME=VALUE")] = Field(
        (), description="Read only series with this label, where one server holds several clusters. Repeatable."
    )
    prometheus_timeout: PositiveDuration = Field(150.0, description="How long to wait for one query.")

    @field_validator("prometheus")
    @classmethod
    def _is_a_url(cls, url: SecretStr) -> SecretStr:
        try:
            parts = urlsplit(url.get_secret_value())
            # An @ further on is the end of a password with a bare / in it, which would be shown as a path.
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.path
        except ValueError:
            valid = False
        if not valid or "@" in parts.query + parts.fragment:
            raise ValueError("give a URL such as http://localhost:9090, with any password percent-encoded")
        return url

    @field_validator("prometheus_header")
    @classmethod
    def _are_headers(cls, headers: Repeated) -> Repeated:
        if not all(map(_HEADER.fullmatch, headers)):
            raise ValueError("write a header as 'Name: value', on one line and in ASCII")
        return headers

    @field_validator("prometheus_label")
    @classmethod
    def _are_labels(cls, labels: Repeated) -> Repeated:
        for label in labels:
            if not _LABEL.fullmatch(label):
                raise ValueError(f"{label!r} is not a label and its value; write it like cluster=production")
        return labels

    def labels(self) -> dict[str, str]:
        return dict(label.split("=", 1) for label in self.prometheus_label)


class AdviceSettings(Settings):
    """Advice"""

    term: Term = Field(Term.LONG, description="The history that changes rest on: 1, 7 or 15 days.")
    profile: Profile = Field(Profile.PERFORMANCE, description="Size CPU for its 60th or its 98th percentile.")
    keep_limits: bool = Field(
        True, description="Add no limit and lower none. If false, set limits to the advised requests."
    )
    injected_containers: Names = Field(
        ("istio-proxy", "linkerd-proxy"),
        description="Containers that a webhook adds. They are in no template, so patches leave them out.",
    )

    def goal(self) -> SizingGoal:
        return SizingGoal(self.term, self.profile, frozenset(self.injected_containers), self.keep_limits)
