"""Bringing a source onto this machine: URLs are downloaded and archives unpacked, once each."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from wasp_pose.core.cache import cache_folder, cached
from wasp_pose.core.console import tell
from wasp_pose.core.errors import URL, UserError, without_credentials
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import digest, file_digest
from wasp_pose.media.images import visible_files

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
VERSION_KEYS = ("size", "ETag", "Last-Modified", "Content-MD5", "mtime")


def is_url(source: str) -> bool:
    return source.startswith(("s3://", "https://", "http://"))


def public_name(source: str) -> str:
    """A path as it is, or a URL of any scheme without its password and its query."""
    return re.split("[?#]", without_credentials(source))[0] if URL.match(source) else source


def holds_secret(source: str) -> bool:
    """Whether a download would send a login or a query. An @ in the path is neither."""
    return bool(URL.match(source) and re.search(r":/+[^/]*@|[?#]", source))


def fetch(source: str) -> Path:
    """The local file or folder for a path or URL."""
    name = public_name(source)
    if not is_url(source):
        if not Path(source).expanduser().exists():
            raise UserError(
                f"{name} does not exist. Name a data set's folder, label file or archive, or a "
                "URL that starts with https://, http:// or s3://."
            )
        return Path(source).expanduser()
    import_extra("requests", "train")
    from wasp_pose.data.download import cause_of

    try:
        return _fetch_s3(source, name) if source.startswith("s3://") else _fetch_http(source, name)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{name} could not be downloaded ({cause_of(error)}). "
            "Check the address, the network and your credentials."
        ) from None


def _fetch_http(source: str, name: str) -> Path:
    from wasp_pose.data.download import WebFile

    file, relative = WebFile.at(source), _file_name(source)
    info = dict(zip(VERSION_KEYS, (file.size, file.etag, file.modified, file.md5), strict=False))
    key = _cache_key(source, [(relative, info)])

    def download(folder: Path) -> None:
        target = _inside(folder, relative, name)
        partial = cache_folder() / f"{digest(key)}.part"  # unlike `folder`, it outlives a failure
        file.download(partial, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.rename(target)

    return cached(key, download)


def _fetch_s3(source: str, name: str) -> Path:
    filesystem, path = import_extra("fsspec", "train").url_to_fs(source, skip_instance_cache=True)
    info = filesystem.info(path)
    if info["type"] == "directory":
        found = filesystem.find(path, detail=True).items()
        files = {
            key: (key.removeprefix(path.rstrip("/") + "/"), details)
            for key, details in found
            if not key.endswith("/")
        }
    else:
        files = {path: (_file_name(source), info)}

    def download(folder: Path) -> None:
        tell(f"Downloading {name}")
        targets = [_inside(folder, relative, name) for relative, _ in files.values()]
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        filesystem.get(list(files), [str(target) for target in targets])

    return cached(_cache_key(source, files.values()), download)


def _file_name(source: str) -> str:
    return unquote(PurePosixPath(urlsplit(source).path).name)


def _cache_key(source: str, files: Iterable[tuple[str, Mapping[str, object]]]) -> list[object]:
    """The login does not choose the file, but the query can. Only a hash of the key is stored."""
    versions = [[name, *(str(info.get(key)) for key in VERSION_KEYS)] for name, info in files]
    url = urlsplit(source)
    return [url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl(), versions]


def archives_in(path: Path) -> list[Path]:
    candidates = [path] if path.is_file() else visible_files(path, "*") + visible_files(path, "*/*")
    return [file for file in candidates if file.name.lower().endswith(ARCHIVE_SUFFIXES)]


def unpack(archives: list[Path], extras: Path | None = None) -> Path:
    """One folder with the contents of all the archives, as publishers mean them to be merged."""
    # Loose files beside the archives, such as MPII's split file, belong to the data set too.
    loose = (
        [f for f in visible_files(extras, "*") if f.is_file() and f not in archives]
        if extras
        else []
    )

    def fill(folder: Path) -> None:
        origins: dict[Path, Path] = {}
        for archive in archives:
            tell(f"Unpacking {archive.name}")
            try:
                _unpack(archive, folder, origins)
            except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
                raise UserError(f"{archive} cannot be unpacked ({error}).") from None
        for file in loose:
            shutil.copy(file, folder)

    files = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in archives + loose]
    return cached(["unpacked", files], fill)


def _unpack(archive: Path, folder: Path, origins: dict[Path, Path]) -> None:
    """`origins` holds the archive that each file first came from, and is added to."""

    @contextmanager
    def checked(member: str, size: int) -> Iterator[None]:
        target = _inside(folder, member, str(archive))
        if size > shutil.disk_usage(folder).free:
            raise UserError(f"{archive} does not fit in {cache_folder()}. Set WASP_POSE_CACHE.")
        other = origins.setdefault(target, archive)
        # Hidden files, such as macOS's .DS_Store, are never read, so they may differ.
        shared = other != archive and target.is_file() and not target.name.startswith(".")
        before = file_digest(target) if shared else None
        yield
        if shared and file_digest(target) != before:
            raise UserError(
                f"{other} and {archive} both hold {member}, with different contents. "
                "Name one archive, or unpack each into a folder of its own."
            )

    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with checked(entry.filename, entry.file_size):
                    zipped.extract(entry, folder)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                with checked(member.name, member.size):
                    tarred.extract(member, folder, filter="data")


def _inside(folder: Path, member: str, source: str) -> Path:
    if PurePosixPath(member).is_absolute() or ".." in PurePosixPath(member).parts:
        raise UserError(f"{source} is refused: its member '{member}' points outside its folder.")
    return folder / member
