"""Input files of every format, as Arrow tables of one row schema. Start at `blocks`."""
