"""`hermes db`."""

from cyclopts import App

from hermes.ops.copy_database import move as move_home
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings

app = App(name="db")


@app.command
async def move() -> None:
    """Copy the home's SQLite database to the empty one at HERMES_DATABASE_URL.

    Stop the gateway first. The SQLite file is left as it is, and is no longer used.
    """
    home = Home.from_environment()
    if (url := load_settings(home).cluster.database_url) is None:
        raise HermesError("Set HERMES_DATABASE_URL to the PostgreSQL database to move to.")
    counts = await move_home(home, url)
    print(f"Moved {sum(counts.values()):,} rows in {len(counts)} tables to PostgreSQL.")
    print(f"{home.database} is no longer used. Delete it once you are satisfied.")
