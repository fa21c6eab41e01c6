"""The parties on separate machines: keys, and gRPC streams with mutual TLS."""
