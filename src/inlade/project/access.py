"""The keys that say how a feed's server is reached."""

from collections.abc import Iterable

from inlade.model.urls import Access, is_url
from inlade.project.paths import located
from inlade.project.shapes import ClashError, Entry, Map, Shape, about
from inlade.project.values import Text

ACCESS_KEYS = ("http_headers", "known_hosts", "ssh_key")


class AccessShape(Shape):
    http_headers: Map[Text] = about("Headers for an HTTP request, such as Authorization.", {})
    known_hosts: Text | None = about("The file of trusted SFTP host keys. Default: ~/.ssh/known_hosts.")
    ssh_key: Text | None = about("The file of the private key for SFTP. Default: the agent, and ~/.ssh.")

    @classmethod
    def known_keys(cls) -> list[str]:
        """Advice names the first few, and these are the least likely."""
        return sorted(super().known_keys(), key=lambda key: key in ACCESS_KEYS)

    def access(self, entry: Entry, paths: Iterable[str], base: Access | None = None) -> Access:
        """What is not stated here is taken from `base`."""
        folder, base = entry.document.folder, (base or Access()).knowing(paths)
        for key in () if any(map(is_url, base.urls)) else self.given(*ACCESS_KEYS):
            raise ClashError(key, "is for files at a URL.")
        return Access(
            base.urls,
            (*base.headers, *self.http_headers.items()),
            located(folder, self.known_hosts) if self.known_hosts else base.known_hosts,
            located(folder, self.ssh_key) if self.ssh_key else base.ssh_key,
        )
