"""Storage backends of the model store: a local directory or S3. A version is published once its manifest exists."""

import contextlib
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from foretrace.bundle.manifest import MANIFEST_FILE
from foretrace.core.atomic_write import attribute_os_errors, write_atomically
from foretrace.core.errors import SetupError, require_extra

MAX_STAGING_AGE_SECONDS = 3600  # writing a bundle takes less, so an older staging directory is from a dead process
CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class StoreUnreachableError(OSError):
    """The whole store is unavailable. The requested file may still be intact."""


class StorageBackend(Protocol):
    """All methods raise `OSError` on failure. A version's key is `name/version`."""

    def list_etags(self) -> dict[str, str]:
        """Return an ETag for each version key. It changes whenever the manifest is replaced."""

    def read_file(self, key: str) -> bytes: ...

    def create_version(self, key: str, files: Mapping[str, bytes]) -> bool:
        """Write `files` in order as the version `key`. Return False if `key` already exists."""

    def check_writable(self) -> None: ...

    def locate_metadata(self, name: str) -> str:
        """Return the path or URL of the store-level file `name`."""

    def read_metadata(self, name: str) -> bytes: ...

    def write_metadata(self, name: str, data: bytes) -> None: ...


class LocalBackend:
    def __init__(self, root: Path) -> None:
        self.root, self.models_directory = root, root / "models"

    def list_etags(self) -> dict[str, str]:
        etags = {}
        for version_directory in self.models_directory.glob("*/*"):
            key = version_directory.relative_to(self.models_directory).as_posix()
            try:
                file_status = (version_directory / MANIFEST_FILE).stat()
                etags[key] = f"{file_status.st_ino}-{file_status.st_ctime_ns}"
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # list the version: its number is in use, and reading it reports the error
                etags[key] = "unreadable"
        return etags

    def read_file(self, key: str) -> bytes:
        return (self.models_directory / key).read_bytes()

    def locate_metadata(self, name: str) -> str:
        return str(self.root / name)

    def read_metadata(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write_metadata(self, name: str, data: bytes) -> None:
        (self.root / name).write_bytes(data)

    def create_version(self, key: str, files: Mapping[str, bytes]) -> bool:
        for other_directory in self.root.glob(".staging-*"):
            if time.time() - int(other_directory.name.split("-")[1]) > MAX_STAGING_AGE_SECONDS:
                shutil.rmtree(other_directory, ignore_errors=True)
        staging_directory = self.root / f".staging-{int(time.time())}-{uuid.uuid4().hex}"
        version_directory = self.models_directory / key
        staging_directory.mkdir(parents=True)
        try:
            for name, data in files.items():
                with attribute_os_errors(version_directory / name):
                    write_atomically(staging_directory / name, data)
            version_directory.parent.mkdir(parents=True, exist_ok=True)
            staging_directory.rename(version_directory)  # atomic; fails if another process created the version
        except OSError:
            if version_directory.exists():
                return False
            raise
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        return True

    def check_writable(self) -> None:
        tempfile.TemporaryFile(
            dir=next(path for path in (self.root, *self.root.absolute().parents) if path.exists())
        ).close()


class S3Backend:
    """Credentials, region and endpoint come from the AWS_* variables. It needs no delete permission."""

    def __init__(self, url: str) -> None:
        require_extra("s3", "obstore")
        if os.environ.get("AWS_PROFILE") and not any(map(os.environ.get, CREDENTIAL_VARIABLES)):
            raise SetupError(
                "AWS_PROFILE is set, but AWS profiles are not supported. Export the profile's credentials: "
                'eval "$(aws configure export-credentials --format env)"'
            )
        from obstore.store import S3Store

        self.url = url
        with _translate_s3_errors():
            self.store = S3Store.from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)})

    def list_etags(self) -> dict[str, str]:
        with _translate_s3_errors():
            entries = self.store.list("models").collect()
        return {
            "/".join(parts[1:3]): f"{entry['e_tag']}-{entry['last_modified']}"
            for entry in entries
            if (parts := entry["path"].split("/"))[3:] == [MANIFEST_FILE]
        }

    def read_file(self, key: str) -> bytes:
        with _translate_s3_errors():
            return bytes(self.store.get(f"models/{key}").bytes())

    def locate_metadata(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/models/{name}"  # an IAM policy may grant access to this prefix only

    def read_metadata(self, name: str) -> bytes:
        return self.read_file(name)

    def write_metadata(self, name: str, data: bytes) -> None:
        with _translate_s3_errors():
            self.store.put(f"models/{name}", data)

    def create_version(self, key: str, files: Mapping[str, bytes]) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with _translate_s3_errors():
            try:
                self.store.put(f"models/{key}/claim", b"claimed", mode="create")
            except AlreadyExistsError:
                return False
            for name, data in files.items():
                self.store.put(f"models/{key}/{name}", data)
        return True

    def check_writable(self) -> None:
        with _translate_s3_errors():
            self.store.put("models/.writable", b"yes")


@contextlib.contextmanager
def _translate_s3_errors() -> Iterator[None]:
    """Convert obstore errors to `OSError`, with the server's error code and message.

    An obstore message is a summary line followed by a debug dump that contains the server's XML response.
    """
    from obstore.exceptions import BaseError, PermissionDeniedError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        details = [match[1] for tag in ("Code", "Message") if (match := re.search(f"<{tag}>([^<]+)<", str(error)))]
        error_types = {FileNotFoundError: FileNotFoundError, PermissionDeniedError: PermissionError}
        message = ": ".join(["S3", *(details or str(error).splitlines()[:1])])
        raise error_types.get(type(error), StoreUnreachableError)(message) from error
