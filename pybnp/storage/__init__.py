"""Files that pybnp writes: saved fits, tables and folders for plain CmdStan."""
