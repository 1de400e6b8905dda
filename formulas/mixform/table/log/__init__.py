"""A plant's log, read as one row for each batch. Start reading at `plant_log.py`."""
