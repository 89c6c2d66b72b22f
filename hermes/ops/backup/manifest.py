"""A backup's first entry, and the names in a home that no backup holds."""

from pydantic import BaseModel

FORMAT = 2  # 1 had no hard links or sparse files
MANIFEST = "hermes-backup.json"
SCRATCH = ".backup-"  # begins the name of a folder that lasts as long as one command
SET_ASIDE = "before-restore-"


class Manifest(BaseModel):
    """A backup's format version and time."""

    format: int
    made_at: float
