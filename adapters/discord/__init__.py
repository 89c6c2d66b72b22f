"""Discord, through discord.py's HTTP and socket layers."""
