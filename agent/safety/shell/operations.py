"""The kinds of operation that shell text performs, as far as its words show."""

import re

from agent.safety.shell.script import Script, ShellCommand
from agent.safety.shell.wrappers import INTERPRETER

REMOVERS = {"rm", "rmdir", "unlink", "shred", "trash", "trash-put", "rimraf"}
DOWNLOADERS = {"curl", "wget", "http", "https", "xh"}
DATABASES = {"psql", "mysql", "mariadb", "sqlite3", "redis-cli", "mongosh"}
SUPERUSERS = {"sudo", "sudoedit", "su", "doas", "pkexec", "runuser"}
DISK = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|md|dm-|r?disk|mapper/)")
_FORMATTER = re.compile(r"mkfs(\..+)?|mke2fs|mkswap|wipefs|blkdiscard|[sc]?fdisk|s?gdisk|parted")
_MAILERS = {"mail", "mailx", "sendmail", "mutt", "neomutt", "msmtp", "ssmtp", "swaks", "s-nail"}
_MANAGERS = {"git", "gh", "docker", "podman", "kubectl", "aws", "gcloud", "gsutil", "az", "rclone"}

# Looked for in what a client is given, and in an interpreter's inline code.
_SIGNS = {
    "delete": r"\b(rmtree|os\.(remove|rmdir)|unlink(Sync)?|rmSync|fs\.rm|rm_rf?)\b"
    r"|\b(drop\s+(table|database|schema)|delete\s+from|truncate\s+table|flushall)\b",
    "email": r"\bsmtps?://|\b(smtplib|nodemailer)\b|api\.(sendgrid\.com|mailgun\.net|resend\.com)",
    "webhook": r"://hooks\.|/webhooks?\b",
    "payment": r"\b(api|api-m|connect)\.(stripe|paypal|squareup|wise|coinbase|mollie)\.com"
    r"|\bimport\s+stripe\b",
}


def operations(script: Script) -> set[str]:
    found = {name for command in script.commands for name in _operations(command)}
    return found | {"format" for path in script.written if DISK.match(path)}


def formats(command: ShellCommand) -> bool:
    if command.program == "dd":
        return any(word[:3] == "of=" and DISK.match(word[3:]) for word in command.arguments)
    if command.program == "diskutil":
        return any(word.lower().startswith("erase") for word in command.arguments)
    return bool(_FORMATTER.fullmatch(command.program)) and not command.has("-l", "--list")


def _operations(command: ShellCommand) -> set[str]:
    program = command.program
    holds = {
        "delete": _deletes(command),
        "format": formats(command),
        "sudo": program in SUPERUSERS,
        "email": program in _MAILERS or (program == "git" and "send-email" in command.arguments),
        "webhook": _posts(command),
        "payment": program == "stripe",
        "web": program in DOWNLOADERS,
    }
    found = {name for name, held in holds.items() if held}
    if program in DOWNLOADERS | DATABASES or INTERPRETER.fullmatch(program):
        text = f"{command.text} {command.stdin or ''}"
        found |= {name for name, sign in _SIGNS.items() if re.search(sign, text, re.IGNORECASE)}
    return found


def _deletes(command: ShellCommand) -> bool:
    program, arguments = command.program, command.arguments
    if program in _MANAGERS:
        verbs = {"rm", "rmi", "rb", "clean", "delete", "purge", "prune"}
        harmless = command.has("--cached", "--dry-run")
        return not harmless and not verbs.isdisjoint(command.verbs)
    if program == "rsync":
        return any(word.startswith(("--del", "--remove-source")) for word in arguments)
    if program in DOWNLOADERS:
        return _method(command) == "DELETE"
    return program in REMOVERS or (program == "find" and "-delete" in arguments)


def _posts(command: ShellCommand) -> bool:
    if command.program not in DOWNLOADERS:
        return False
    bodies = ("--data", "--json", "--form", "--upload-file", "--post-", "--body-")
    short = command.program == "curl" and bool(re.search(r" -[sSfLkiv]*[dFT]", command.text))
    sends = short or any(word.startswith(bodies) for word in command.arguments)
    return _method(command) in ("POST", "PUT", "PATCH") or (sends and not command.has("-G"))


def _method(command: ShellCommand) -> str:
    methods = (re.fullmatch(r"(?:-\w*X|--\w+=)?([A-Z]{3,6})", word) for word in command.arguments)
    return next((method[1] for method in methods if method), "")
