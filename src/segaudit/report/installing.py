"""Where a reader gets segaudit. The repository's address is one setting: `repository: url` in _config.yml."""

import json
import re
from importlib.metadata import distribution

import yaml

from segaudit.bundle import ROOT

_PLACEHOLDER = "REPOSITORY_ADDRESS"
"""It stands for the address in the install page."""


def repository() -> str:
    """The address, or an empty string while none is set."""
    return yaml.safe_load((ROOT / "_config.yml").read_bytes())["repository"]["url"] or ""


def with_address(text: str) -> str:
    """With no address set, the command that needs one gives way to a remark, so that the rest still runs."""
    if address := repository():
        return text.replace(_PLACEHOLDER, address)
    return re.sub(f".*{_PLACEHOLDER}.*", "# In the folder of your copy of the source:", text)


def origin() -> str:
    """What pip installed this copy from, as pip takes it: a folder, a wheel or a repository."""
    recorded = json.loads(distribution("segaudit").read_text("direct_url.json") or "{}")
    if "vcs_info" in recorded:
        return f"{recorded['vcs_info']['vcs']}+{recorded['url']}"
    return recorded.get("url", "")
