"""Reads `--config FILE`. Values stay text, as a flag's are, so YAML cannot turn `no` or `1.10` into something else."""

import json
import re
from contextlib import suppress
from pathlib import Path

import yaml

from rescheduler.errors import BadInput

_LARGEST_BYTES = 1 << 20
_EXAMPLE = "write one setting a line, like `max-victims: 5`"


def read_config(path: Path) -> dict[str, list[str]]:
    """Return each setting's values by its flag's name. Keys may be in kebab-case, snake_case or camelCase."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the config file {path}: {error.strerror}; check --config") from error
    if len(content) > _LARGEST_BYTES:
        raise BadInput(f"{path} is over 1 MiB, too large for a config file; check the path given to --config")
    document = _compose(content, str(path))
    if document is None or _is_null(document):
        return {}
    if not isinstance(document, yaml.MappingNode):
        raise BadInput(f"{path} is not a mapping of settings; {_EXAMPLE}")
    settings: dict[str, list[str]] = {}
    for key, value in document.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise BadInput(f"{place}: the key is not a name; {_EXAMPLE}")
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", key.value).lower()
        if name in settings:
            raise BadInput(f"{place}: {name} is set twice; remove one")
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise BadInput(f"{place}: {name} holds nested settings; {_EXAMPLE}")
        settings[name] = [item.value for item in items if not _is_null(item)]
    return settings


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _compose(content: bytes, path: str) -> yaml.Node | None:
    """Parse the file into YAML nodes, which keep line numbers and leave every scalar as text."""
    try:
        with suppress(ValueError):
            # JSON may be indented with tabs, which YAML refuses.
            content = json.dumps(json.loads(content, parse_float=str), indent=1, ensure_ascii=False).encode()
        node: yaml.Node | None = yaml.compose(content, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line} is not valid YAML ({error.problem}); {_EXAMPLE}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{path} is not YAML text; save it as UTF-8 and {_EXAMPLE}") from error
    return node
