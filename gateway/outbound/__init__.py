"""Messages on their way out: outbox, courier, rate limits and previews."""
