"""Mail protocols: bytes in and out, no decisions."""
