"""Headers, compiled against the tables to statements that run their lines on the working set."""
