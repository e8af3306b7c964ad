"""Run one notebook with papermill, in a kernel of this very interpreter."""

import logging
from pathlib import Path
from typing import Any

import jupytext
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from segaudit.bundle import ROOT
from segaudit.errors import SegauditError

# It warns that Black is missing, which it does not need.
logging.getLogger("papermill.translators").setLevel(logging.ERROR)


class _OwnKernel(AsyncKernelManager):
    """With no folder of kernels to search, `python3` is this interpreter, whatever else is installed."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
        self.ip, self.transport_encryption = "127.0.0.1", "auto"


def execute(name: str, folder: Path) -> None:
    """Write `folder/name.ipynb`, run on the study that lies just above `folder`, with its code folded."""
    try:
        notebook = papermill.execute_notebook(
            jupytext.read(ROOT / "notebooks" / f"{name}.py"),
            None,
            {"out": ".."},
            kernel_name="python3",
            progress_bar=False,
            start_timeout=300,
            kernel_manager_class=_OwnKernel,
            resources={"metadata": {"path": str(folder)}},
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == SegauditError.__name__:
            raise SegauditError(error.evalue) from None
        raise
    del notebook.metadata["papermill"]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            shows = any(output.output_type != "stream" for output in cell.outputs)
            cell.metadata.tags.append("hide-input" if shows else "remove-cell")
    jupytext.write(notebook, folder / f"{name}.ipynb")
