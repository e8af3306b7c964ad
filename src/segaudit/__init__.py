"""Measure how far promptable segmentation models can be trusted."""

# Each name is imported on first use, so `segaudit --help` and finished reports never load torch.
# The names are in __init__.pyi, where type checkers and editors read them too.
import lazy_loader

from segaudit.threads import wait_passively

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

wait_passively()
