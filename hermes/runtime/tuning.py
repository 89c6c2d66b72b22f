"""The interpreter's settings for a process that runs a gateway."""

import gc
import sys


def begin_startup() -> None:
    """Nearly all that the imports make is kept, so collecting meanwhile would be wasted."""
    gc.disable()
    # Each step of a commit waits this long for a busy event loop to let go of the interpreter.
    sys.setswitchinterval(0.0005)


def end_startup() -> None:
    """Collect again, but never among what the start has made."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
