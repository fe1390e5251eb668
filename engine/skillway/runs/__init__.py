"""What all backends share: events, their projection, the driver, and the Backend interface."""
