"""Files as people save them: tables in, and tables and fields out."""
