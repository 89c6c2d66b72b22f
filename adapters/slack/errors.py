"""Slack's errors, and what they mean for a send."""

from adapters.base import Misconfigured, Rejected, RetryLater, SendOutcome, Unavailable, Unknown
from profiles.base.errors import HermesError

BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
CHAT_GONE = {
    "channel_not_found",
    "is_archived",
    "messages_tab_disabled",
    "not_in_channel",
    "restricted_action",
    "restricted_action_read_only_channel",
    "user_disabled",
    "user_not_found",
}
THREAD_GONE = {
    "cannot_reply_to_message",
    "invalid_thread_ts",
    "message_not_found",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
}
RATE_LIMITED = {"rate_limited", "ratelimited"}
NOT_NOW = {"org_login_required", "request_timeout", "team_added_to_org"}
MAY_HAVE_WORKED = {"fatal_error", "internal_error", "service_unavailable"}

# Each scope that the adapter uses, and what stops without it.
SCOPES = {
    "channels:history": "hear public channels",
    "channels:read": "catch up on public channels, or see who is in them",
    "chat:write": "send messages",
    "commands": "offer /hermes",
    "files:read": "read files",
    "files:write": "send files",
    "groups:history": "hear private channels",
    "groups:read": "catch up on private channels, or see who is in them",
    "im:history": "hear direct messages",
    "im:read": "catch up on direct messages",
    "im:write": "start direct messages",
    "mpim:history": "hear group messages",
    "mpim:read": "catch up on group messages, or see who is in them",
    "reactions:read": "see thumbs up and down",
    "users:read": "see people's names",
}


class Refused(HermesError):
    """A call that Slack said no to, and would again."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or f"Slack refused the request: {code}.")
        self.code = code


class MissingScope(Refused):
    """A refusal for want of an OAuth scope."""

    def __init__(self, scope: str) -> None:
        super().__init__(
            "missing_scope",
            f"The Slack app lacks the scope {scope}, so it cannot {SCOPES.get(scope, 'do this')}. "
            "Add the scope under OAuth & Permissions, then reinstall the app.",
        )
        self.scope = scope


class NotSent(Unavailable):
    """A failed call that certainly had no effect, unlike one that ends in a plain Unavailable."""


def bad_token(variable: str, code: str) -> Misconfigured:
    source = {
        "SLACK_BOT_TOKEN": "the xoxb- token from the app's OAuth & Permissions page",
        "SLACK_APP_TOKEN": "an xapp- token with connections:write, from Basic Information",
    }[variable]
    return Misconfigured(f"Slack does not accept {variable} ({code}). Set it to {source}.")


def classify(status: int, code: str, needed: str, retry_after: str) -> HermesError:
    """The error for a failed call that was made with the bot's token."""
    if status == 429 or code in RATE_LIMITED:
        wait = int(retry_after) if retry_after.isdecimal() else 5
        return NotSent(f"Slack asks for a pause of {wait} s.", wait)
    if code in BAD_TOKEN:
        return bad_token("SLACK_BOT_TOKEN", code)
    if code == "missing_scope":
        return MissingScope(needed)
    if code in NOT_NOW or (not code and 400 <= status < 500):
        return NotSent(f"Slack turned the request away ({code or status}).")
    if status >= 500 or code in MAY_HAVE_WORKED or not code:
        return Unavailable(f"Slack failed to answer ({code or status}).")
    return Refused(code)


def outcome(error: HermesError) -> SendOutcome:
    """How a send that raised `error` has ended."""
    match error:
        case NotSent():
            return RetryLater(str(error), error.after)
        case Misconfigured():
            return RetryLater(str(error), bad_token=True)
        case MissingScope(scope="chat:write"):
            return RetryLater(str(error))  # the answer keeps until the owner has fixed the app
        case Refused():
            return Rejected(str(error), chat_gone=error.code in CHAT_GONE)
        case _:
            return Unknown(str(error))
