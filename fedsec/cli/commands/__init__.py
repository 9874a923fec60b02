"""One module for each command. `fedsec.cli` says how to add one."""
