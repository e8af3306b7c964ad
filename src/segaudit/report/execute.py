"""Run notebooks in a kernel of this very interpreter."""

import copy
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from nbformat.v4 import new_notebook

from segaudit.errors import SegauditError

Execute = Callable[[NotebookNode], NotebookNode]
"""Gives a copy of a notebook with its outputs."""
_FORGET = "import matplotlib; matplotlib.rc_file_defaults(); get_ipython().reset()"
"""Run before each notebook, so that it finds no name, history or plot style of the one before."""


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


def _execute(client: NotebookClient, notebook: NotebookNode) -> NotebookNode:
    assert client.kc
    client.wait_for_reply(client.kc.execute(_FORGET, silent=True))
    client.nb = executed = copy.deepcopy(notebook)
    client.reset_execution_trackers()
    for place, cell in enumerate(executed.cells):
        cell.metadata.setdefault("tags", [])
        try:
            client.execute_cell(cell, place)
        except CellExecutionError as error:
            if error.ename == SegauditError.__name__:
                raise SegauditError(error.evalue) from None
            raise
        if cell.cell_type == "code":  # progress bars and libraries' warnings, which name this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            if "Finding()" in cell.source:  # a later cell replaces its output, which nbval does not follow
                cell.metadata.tags.append("nbval-ignore-output")
    information = client.wait_for_reply(client.kc.kernel_info())
    assert information
    executed.metadata["language_info"] = information["content"]["language_info"]
    return executed


@contextmanager
def kernel(folder: Path) -> Iterator[Execute]:
    """A kernel that works in `folder`. Notebooks that take turns in it pay for their imports only once."""
    client = NotebookClient(
        new_notebook(),
        kernel_name="python3",
        kernel_manager_class=_OwnKernel,
        startup_timeout=300,
        raise_on_iopub_timeout=True,
        record_timing=False,
        # On a busy machine, a kernel logs the interrupt that shuts it down as an error.
        extra_arguments=["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.enabled=False"],
    )
    with client.setup_kernel(cwd=str(folder)):
        yield partial(_execute, client)
