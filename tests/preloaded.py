"""What a `ForkedGateway` is forked from: the imports that are most of a gateway's start."""

import gc
import importlib
import os
import sys

import adapters.telegram.platform  # noqa: F401
import hermes.cli.gateway
import hermes.runtime.serve
from agent.providers.openai_sdk import import_openai

import_openai()
importlib.import_module("httpcore")  # each HTTP client imports its own when it is first made
importlib.import_module("httpcore2")
gc.freeze()


def run_hermes(words, environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["hermes", *words]
    hermes.cli.main()
