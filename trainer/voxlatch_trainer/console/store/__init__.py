"""The console's tables in `console.db`, whose schema is in `admin/console_store.py`."""
