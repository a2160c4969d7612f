"""PSS/E's RAW and DYR files."""
