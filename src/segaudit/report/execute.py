"""Run one notebook with papermill, in a kernel of this very interpreter."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode

from segaudit.errors import SegauditError

# It warns that Black is missing, which it does not need.
logging.getLogger("papermill.translators").setLevel(logging.ERROR)


class _OwnKernel(AsyncKernelManager):
    """With no folder of kernels to search, `python3` is this interpreter, whatever else is installed."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
        self.ip, self.transport_encryption = "127.0.0.1", "auto"


def set_defaults(notebook: NotebookNode, defaults: Mapping[str, str]) -> None:
    """Write values into the parameters cell, in place of `None`.

    They are not injected, since papermill drops an injected cell as soon as it is given any parameter.
    """
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source = re.sub(
                r"^(\w+) = None\b",
                lambda line: (
                    f"{line[1]} = {json.dumps(defaults[line[1]])}" if line[1] in defaults else line[0]
                ),
                cell.source,
                flags=re.MULTILINE,
            )


def execute(notebook: NotebookNode, folder: Path) -> NotebookNode:
    """A copy of `notebook` with its outputs. `folder` is the kernel's working folder."""
    try:
        executed = papermill.execute_notebook(
            notebook,
            None,
            kernel_name="python3",
            progress_bar=False,
            start_timeout=300,
            # On a busy machine, a kernel logs the interrupt that shuts it down as an error.
            extra_arguments=["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.enabled=False"],
            kernel_manager_class=_OwnKernel,
            resources={"metadata": {"path": str(folder)}},
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == SegauditError.__name__:
            raise SegauditError(error.evalue) from None
        raise
    del executed.metadata["papermill"]
    for cell in executed.cells:
        cell.metadata.pop("papermill", None)
        if cell.cell_type == "code":  # progress bars and libraries' warnings, which name this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            if "Finding()" in cell.source:  # a later cell replaces its output, which nbval does not follow
                cell.metadata.tags.append("nbval-ignore-output")
    return executed
