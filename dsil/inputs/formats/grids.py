"""NetCDF and GeoTIFF, through xarray's back ends."""

from dsil.errors import require
from dsil.inputs.labelled import Dataset, Labelled
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node

xarray = require("xarray", "xarray")


def open_netcdf(location: Location) -> Node:
    return Dataset(xarray.open_dataset(_file(location), cache=False), repr(location))


def open_geotiff(location: Location) -> Node:
    require("rioxarray", "xarray")
    bands = xarray.open_dataarray(_file(location), engine="rasterio", cache=False)
    return Labelled(bands.rename(None), repr(location))


def _file(location: Location) -> object:
    return location.url if location.is_local else location.open()
