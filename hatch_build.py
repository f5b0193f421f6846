"""The README as a package index shows it, where a link to a file of the repository would lead nowhere."""

import re
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface

_FILE = r"\((?!https?:|#)([^)#]+)[^)]*\)"


class ReadmeHook(MetadataHookInterface):
    def update(self, metadata):
        """Each such link becomes the file's path in the source distribution, and so does each such picture."""
        text = Path(self.root, "README.md").read_text(encoding="utf-8")
        metadata["readme"] = {
            "content-type": "text/markdown",
            "text": re.sub(rf"!?\[([^]]*)\]{_FILE}", r"\1 (`\2`)", text),
        }
