"""What several formats share: encodings, record boundaries, headers and trailers."""
