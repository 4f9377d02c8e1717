"""The address and the storage options with which the `deltalake` package opens a table."""

import os
import re
import tempfile
from pathlib import Path
from urllib.parse import quote

from fadecast.infra.hdfs_address import client_uri, live_namenode_first
from fadecast.infra.s3 import delta_options
from fadecast.infra.storage import Location

LOG_FOLDER = "_delta_log"
# `deltalake` decodes a local path twice, so that it looks for `a%20b` under `a b`.
MISREAD_IN_PATH = re.compile(r"%[0-9A-Fa-f]{2}")


class DeltaAddress:
    """Where and how `deltalake` opens one table.

    For a local folder whose path `deltalake` would misread, the address is a temporary folder of links into it. A link
    to the folder itself would not do, since `deltalake` resolves that one.
    """

    def __init__(self, folder: Location) -> None:
        """Take the table's folder, and link its log into a temporary folder if its path would be misread."""
        self._folder = folder
        needs_links = folder.is_local and MISREAD_IN_PATH.search(os.path.realpath(folder.path))
        self._links = tempfile.TemporaryDirectory(prefix="fadecast-table-") if needs_links else None
        if self._links:
            (folder / LOG_FOLDER).make_folder()
            self._link(LOG_FOLDER)

    @property
    def uri(self) -> str:
        """The URI to give to `deltalake`."""
        if self._folder.is_hdfs:
            return client_uri(self._folder.uri)
        scheme = "s3" if self._folder.is_s3 else "file"
        path = self._links.name if self._links else self._folder.path
        return f"{scheme}://{quote(path)}"

    @property
    def storage_options(self) -> dict[str, str]:
        """The HDFS or S3 client options to give to `deltalake`."""
        if self._folder.is_hdfs:
            return live_namenode_first(self._folder.uri)
        return delta_options() if self._folder.is_s3 else {}

    def link_data_files(self) -> None:
        """Link the data files into the temporary folder too, if there is one. Only a vacuum needs more than the log."""
        if self._links:
            for child in self._folder.children():
                self._link(child.name)

    def _link(self, name: str) -> None:
        """Link the table's file or subfolder of this name into the temporary folder, if there is one."""
        if self._links and not (link := Path(self._links.name, name)).is_symlink():
            link.symlink_to((self._folder / name).path)
