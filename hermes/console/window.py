"""A browser window with no tabs and no address bar."""

import asyncio
import contextlib
import html
import os
import shutil
import tempfile
from pathlib import Path

from profiles.base.errors import HermesError

_BROWSERS = (
    *("chromium", "chromium-browser", "google-chrome", "brave-browser", "microsoft-edge"),
    *(
        f"/Applications/{name}.app/Contents/MacOS/{name}"
        for name in ("Chromium", "Google Chrome", "Brave Browser", "Microsoft Edge")
    ),
)
_INSTEAD = "`hermes console` prints a link for any browser."


def find_browser() -> str:
    if found := next(filter(None, map(shutil.which, _BROWSERS)), None):
        return found
    raise HermesError(f"A window needs Chromium, Chrome, Brave or Edge. {_INSTEAD}")


async def show(browser: str, link: str) -> None:
    """Return when the window is closed. Its own profile makes it a process of its own."""
    with tempfile.TemporaryDirectory(dir=_temp_root(), ignore_cleanup_errors=True) as folder:
        # Every user of the machine can read a command line, so the token goes by a file.
        redirect = Path(folder, "console.html")
        page = f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">'
        await asyncio.to_thread(redirect.write_text, page)
        process = await asyncio.create_subprocess_exec(
            *(browser, f"--app={redirect.as_uri()}", f"--user-data-dir={folder}/profile"),
            *("--window-size=1280,860", "--no-first-run", "--no-default-browser-check"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # as root, it needs this to start
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            if await process.wait():
                raise HermesError(f"{browser} failed. Is there a display? {_INSTEAD}")
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await process.wait()


def _temp_root() -> Path | None:
    """Ubuntu's Chromium is a snap, which does not see the system's temporary folder."""
    snap = Path.home() / "snap/chromium/common"
    return snap if snap.is_dir() else None
