"""The backend for more than one machine.

A run is a Temporal workflow that hosts a `Driver` (`workflows`, `dispatcher`). Each attempt is an
activity that a worker executes (`worker`, `activities`). An engine starts and watches runs
(`backend`), and reads them from a local cache (`mirror`). Files and large payloads pass through a
shared store (`shared_store`, `file_transfer`, `payloads`).
"""
