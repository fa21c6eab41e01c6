"""The parties: devices and the coordinator, which share nothing but messages."""
