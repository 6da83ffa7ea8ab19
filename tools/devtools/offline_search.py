"""An MkDocs hook that lets the site's search work from a folder, with no server and no network.

A browser will not start a worker from a file: URL. Material's `offline` plugin gets round that with
a script from the network. This hook gives it a local one, which starts the worker from a string.
"""

import json
from fnmatch import fnmatch

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

SCRIPT = """\
if (location.protocol === "file:") {
  window.Worker = class extends Worker {
    constructor() {
      super(URL.createObjectURL(new Blob([%s], { type: "text/javascript" })));
    }
  };
}
"""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    (worker,) = (file for file in files if fnmatch(file.src_uri, "*/workers/search.*.min.js"))
    (name,) = config.extra["polyfills"]
    files.append(File.generated(config, name, content=SCRIPT % json.dumps(worker.content_string)))
    return files
