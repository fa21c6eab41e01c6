"""The parties on separate machines: keys, and gRPC streams with mutual TLS."""

from splitsense.errors import extra


def require_libraries(needed_for: str) -> None:
    for module in ("cryptography", "grpc", "google.protobuf", "watchfiles"):
        extra(module, "network", needed_for, "cryptography grpcio protobuf watchfiles")
