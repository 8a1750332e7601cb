"""The optional NetCDF library."""

from types import ModuleType

SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


def library() -> ModuleType:
    try:
        import netCDF4
    except ImportError:
        raise ValueError(
            "NetCDF files need an extra that is not installed: pip install 'fieldfix[netcdf]'"
        ) from None
    module: ModuleType = netCDF4
    return module
