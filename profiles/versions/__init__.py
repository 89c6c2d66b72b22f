"""Earlier versions of a workspace's files, and which of its files hold untrusted text."""
