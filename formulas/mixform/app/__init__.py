"""The routes and pages of `mixform app`. Start reading at `server.py`."""
