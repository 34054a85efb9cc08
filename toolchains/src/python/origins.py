"""Prints, as JSON, each package in a folder that was installed from a path on this machine."""

import json
import sys
from importlib.metadata import distributions
from urllib.parse import unquote, urlsplit

origins = []
for package in distributions(path=sys.argv[1:]):
    # Installers write this file for every requirement that is a path or a URL (PEP 610).
    url = urlsplit(json.loads(package.read_text("direct_url.json") or "{}").get("url", ""))
    if url.scheme == "file":
        names = [file.name for file in package.files or ()]
        origins.append({"path": unquote(url.path), "names": names})
json.dump(origins, sys.stdout)
