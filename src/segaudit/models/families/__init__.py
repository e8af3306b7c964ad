"""SAM's and SAM 2's kin. Each module holds one family's difference from its parent, and its `build`."""
