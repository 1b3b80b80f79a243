"""The console's pages and forms. `roles.py` says who may use each."""
