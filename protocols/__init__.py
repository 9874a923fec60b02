"""Protocols: ordinary functions that run on the server and reach data only through sums."""
