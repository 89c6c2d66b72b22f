"""People and chats: who may use the bot, and where they can be reached."""
