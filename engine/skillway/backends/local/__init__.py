"""The backend that executes runs in this process and stores them in SQLite."""
