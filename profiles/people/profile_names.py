"""The name of the profile that an account or a group starts with."""

import hashlib
import re

from profiles.people.identity import Address
from profiles.settings.platforms import USER_ID_CHECKS


def _profile_name(*pieces: str) -> str:
    return re.sub(r"[^a-z0-9-]", "_", "-".join(pieces).lower())


def own_profile(account: str) -> str:
    """The profile that `platform:user` starts with."""
    platform, user = account.split(":", 1)
    if platform not in USER_ID_CHECKS and not re.fullmatch(r"[a-z0-9]{1,32}", user):
        # An added platform may have both Ann and ann, or a.b and a_b.
        readable = re.sub(r"[^a-z0-9]", "_", user.lower())[:20]
        user = f"{readable}_{hashlib.sha256(user.encode()).hexdigest()[:16]}"
    return _profile_name(platform, user)


def own_group_profile(address: Address) -> str:
    """The profile of a group that the settings give to no other."""
    return _profile_name(address.platform, "group", address.chat)
