"""Where a file or a store lives, in a form that means the same on every worker."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from dsil.errors import InputError, redact, require

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from zarr.abc.store import Store


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or an fsspec URL, with "/" on every system. It prints no credentials."""

    url: str
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls,
        path: str | PathLike[str],
        options: dict[str, Any] | None = None,
        *,
        links: bool = False,
    ) -> "Location":
        """Resolve a user's path, but for its `links`. `options` are fsspec's, for URLs only."""
        text = str(path).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"), dict(options or {}))
        local = Path(text).expanduser()
        return cls((local.absolute() if links else local.resolve()).as_posix())

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def in_memory(self) -> bool:
        """Whether only this process can see it."""
        return "memory://" in self.url

    @property
    def on_web(self) -> bool:
        """Whether it is reached by plain HTTP, which lists no folders and takes no writes."""
        return self.url.partition("://")[0].endswith(("http", "https"))

    @property
    def name(self) -> str:
        return (self.url.partition("?")[0] if self._has_query else self.url).rpartition("/")[2]

    def parents(self) -> list["Location"]:
        """Return the folders above, nearest first, up to but not including the root."""
        scheme, mark, path = self.url.rpartition("://")
        parts = (path.partition("?")[0] if self._has_query else path).split("/")
        above = ("/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1))
        return [replace(self, url=scheme + mark + folder) for folder in above if folder]

    def __truediv__(self, name: str) -> "Location":
        return replace(self, url=f"{self.url}/{name}")

    def __repr__(self) -> str:
        return redact(self.url)

    def filesystem(self) -> tuple["AbstractFileSystem", str]:
        """Return the fsspec file system, and the path within it."""
        from fsspec.core import url_to_fs

        if self.is_local:
            return url_to_fs(self.url, auto_mkdir=True)
        if "s3://" in self.url:
            require("s3fs", "s3")
        try:
            return url_to_fs(self.url, **self._uncached())
        except (ValueError, TypeError, ImportError) as error:
            raise InputError(f"cannot open {self}: {redact(error)}") from None

    def open(self, **options: object) -> IO[bytes]:
        """Open the file to read bytes."""
        filesystem, path = self.filesystem()
        return filesystem.open(path, "rb", **options)

    def stream(self) -> IO[bytes]:
        """Open the file to read it once from its start, which any web server allows."""
        options = {"block_size": 0} if self.url.startswith("http") else {}
        return self.open(
            compression="gzip" if self.name.lower().endswith(".gz") else None, **options
        )

    def require_writable(self) -> None:
        if self.on_web or self._is_chained:
            raise InputError(
                f"dsil cannot write to {self}: plain HTTP and chained URLs are for reading only. "
                "Give a folder, or the URL of an object store"
            )

    def zarr_store(self, *, read_only: bool = True) -> "Store":
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
        from zarr.storage import FsspecStore, LocalStore

        if not read_only:
            self.require_writable()
        if self.is_local:
            return LocalStore(self.url, read_only=read_only)
        filesystem, path = self.filesystem()
        if self._is_chained:  # zarr would go round a cache, to the store
            wrapped = AsyncFileSystemWrapper(filesystem, asynchronous=True)
            return FsspecStore(wrapped, read_only, path)
        return FsspecStore.from_url(self.url, self._uncached(), read_only=read_only)

    @property
    def _is_chained(self) -> bool:
        return not self.is_local and "::" in self.url.partition("://")[0]

    @property
    def _has_query(self) -> bool:
        return self.on_web or (not self.is_local and "=" in self.url.partition("?")[2])

    def _uncached(self) -> dict[str, Any]:
        # Other processes write to these stores, so a remembered listing would be stale.
        return {"use_listings_cache": False, **self.options}
