"""Holds the options of `inlade serve` that concern HTTP."""

from inlade.model.frozen import frozen

DEFAULT_PORT = 8640
DEFAULT_UPLOAD_MB = 1000


@frozen
class Settings:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    allowed_hosts: tuple[str, ...] = ()
    proxies: tuple[str, ...] = ()  # whose X-Forwarded headers count
    upload_mb: int = DEFAULT_UPLOAD_MB

    @property
    def upload_bytes(self) -> int:
        return self.upload_mb * 10**6
