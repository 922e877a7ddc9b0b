"""TabRet: a masked autoencoder that transfers to tables with other columns."""
