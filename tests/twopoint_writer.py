"""Writes the twopoint FITS format, as other pipelines do."""

from astropy.io import fits

QUANTITIES = {
    "xip": ("G+R", "G+R"),
    "xim": ("G-R", "G-R"),
    "gammat": ("GPR", "G+R"),
    "wtheta": ("GPR", "GPR"),
    "galaxy_cmbkappa": ("GPR", "CKR"),
    "shear_cmbkappa": ("G+R", "CKR"),
}


def write_twopoint(vector, path, unit="arcmin", per_arcmin=1.0):
    """Write the tables in the opposite order to the blocks of the covariance."""
    covariance = fits.ImageHDU(vector.covariance, name="COVMAT")
    covariance.header["COVDATA"] = True
    hdus = []
    for number, name in enumerate(vector.statistics):
        index = [i for i, row in enumerate(vector.rows) if row.statistic == name]
        rows = [vector.rows[i] for i in index]
        columns = [fits.Column(f"BIN{i + 1}", "K", array=[r.bins[i] for r in rows]) for i in (0, 1)]
        columns.append(fits.Column("VALUE", "D", array=vector.values[index]))
        for column, field in (("ANG", 2), ("ANGLEMIN", 3), ("ANGLEMAX", 4)):
            columns.append(
                fits.Column(column, "D", unit, array=[r[field] * per_arcmin for r in rows])
            )
        hdu = fits.BinTableHDU.from_columns(columns, name=f"my_{name}")
        hdu.header["2PTDATA"] = True
        for side, (role, _), quantity in zip(
            (1, 2), rows[0].tracers, QUANTITIES[name], strict=True
        ):
            hdu.header.update({f"QUANT{side}": quantity, f"KERNEL_{side}": f"nz_{role}"})
        covariance.header.update({f"NAME_{number}": f"my_{name}", f"STRT_{number}": index[0]})
        hdus.insert(0, hdu)
    for role, tables in (("lens", vector.lenses), ("src", vector.sources)):
        columns = [fits.Column(f"BIN{i}", "D", array=t.nz) for i, t in enumerate(tables, 1)]
        columns.append(fits.Column("Z_MID", "D", array=tables[0].z))
        hdus.append(fits.BinTableHDU.from_columns(columns, name=f"nz_{role}"))
    fits.HDUList([fits.PrimaryHDU(), covariance, *hdus]).writeto(path)
