"""Settings from the environment, `.env` and `config.yaml`."""
