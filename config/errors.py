class SetupError(Exception):
    """The installation cannot run as it is set up. The message names the cause and the fix."""
