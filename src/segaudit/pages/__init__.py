"""Web pages that need no server and load nothing from outside."""
