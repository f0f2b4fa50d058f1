"""Everything that knows CmdStan: finding it, compiling with it and running its programs."""
