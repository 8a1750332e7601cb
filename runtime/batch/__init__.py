"""The work of the commands that turn files into files, with no gateway running."""
