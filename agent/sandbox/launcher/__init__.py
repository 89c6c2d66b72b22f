"""The small process that confines, watches and ends one command.

It stays outside the sandbox, and outlives the gateway long enough to clean up. It starts for
every command, so it imports only its own files and the lightest of the standard library:
`pathlib`, `dataclasses` and `typing` would double its start-up time.
"""
