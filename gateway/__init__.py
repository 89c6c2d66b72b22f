"""The gateway: it receives messages, runs their turns in order, and delivers the replies."""
