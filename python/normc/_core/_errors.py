"""The exceptions. A file that cannot be read raises the usual `OSError`."""


class Error(Exception):
    """The base of normc's exceptions."""


class CompileError(Error):
    """A mistake in a kernel's source. The message names the file, line and column."""


class ArgumentError(Error, ValueError, TypeError, RuntimeError):
    """A mistake in a call, such as a tensor of the wrong shape, dtype or device."""


class DeviceError(Error):
    """A driver is missing, too old, or has failed."""


class SimulatorError(Error):
    """The simulator caught a kernel in a fault, such as an access outside its operands."""
