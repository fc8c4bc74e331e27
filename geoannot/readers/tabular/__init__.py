"""Parse delimited text, and map the columns of a table to sensor quantities."""
