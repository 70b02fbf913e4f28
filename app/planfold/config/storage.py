"""Opens the store that the settings name."""

from planfold.config.settings import Settings
from planfold.store import Store
from planfold.store.vault import Vault


def open_store(settings: Settings) -> Store:
    key = settings.secret_key.get_secret_value() if settings.secret_key else None
    vault = Vault(key, settings.data_folder / "secret.key")
    cache = settings.data_folder / "cache"
    return Store(settings.db_url, settings.lease_seconds, vault, settings.webhooks, cache)
