"""Hermes Gateway: a self-hosted AI agent for Telegram, Discord and Slack.

Only `hermes.*` is public. It installs five more top-level packages: `gateway`, `adapters`,
`cron`, `agent` and `profiles`. A module of yours with one of those names, such as an `agent.py`
beside your script, shadows ours and breaks the import: rename it.
"""
