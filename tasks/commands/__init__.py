"""The subcommands of `joganic`. Heavy libraries load inside the command that needs them."""
