"""One quantity over time at many sites, from tables, NetCDF and NumPy files."""
