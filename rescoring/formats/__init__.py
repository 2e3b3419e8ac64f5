"""One file for each format. Formats know only the data types."""
