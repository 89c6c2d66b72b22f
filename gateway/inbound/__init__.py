"""Messages on their way in: receiver, inbox, conversation queue, handler."""
